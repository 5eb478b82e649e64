package chain

// A world joins Slurm's queue to the controller's records.
type world struct {
	// jobs and runs list each one under its own id and under its group's.
	jobs map[uint32][]*Job
	runs map[uint32][]Run
	// joined and verdicts spare the many successors of one large array the same work.
	joined   map[uint32]map[int64]*member
	verdicts map[termKey]verdict
}

type termKey struct {
	term
	succeeded bool
}

// A member is a job, or one task or component of it. Either side may know nothing of it.
type member struct {
	job *Job
	run Run
}

func newWorld(queue []Job, runs []Run) *world {
	w := &world{
		jobs: map[uint32][]*Job{}, runs: map[uint32][]Run{}, joined: map[uint32]map[int64]*member{}, verdicts: map[termKey]verdict{},
	}
	for i := range queue {
		j := &queue[i]
		w.jobs[j.ID] = append(w.jobs[j.ID], j)
		if j.Group != 0 && j.Group != j.ID {
			w.jobs[j.Group] = append(w.jobs[j.Group], j)
		}
	}
	for _, r := range runs {
		if listed := w.jobs[r.ID]; r.Origin.Group == 0 && len(listed) > 0 {
			// Its setup may not have learnt its array, which the queue still shows.
			for _, j := range listed {
				if j.ID == r.ID && len(j.Tasks) == 1 {
					r.Origin.Group, r.Origin.Task = j.Group, &j.Tasks[0]
				} else if j.ID == r.ID && len(j.Tasks) == 0 {
					r.Origin.Group = j.Group
				}
			}
		}
		w.runs[r.ID] = append(w.runs[r.ID], r)
		if r.Origin.Group != 0 && r.Origin.Group != r.ID {
			w.runs[r.Origin.Group] = append(w.runs[r.Origin.Group], r)
		}
	}
	return w
}

// members returns an array's tasks by index. Other jobs are under keys that no task has.
func (w *world) members(id uint32) map[int64]*member {
	if all, found := w.joined[id]; found {
		return all
	}
	all := map[int64]*member{}
	at := func(key int64) *member {
		if all[key] == nil {
			all[key] = &member{}
		}
		return all[key]
	}
	jobKey := func(id uint32) int64 { return allTasks - int64(id) }
	alone := false
	for _, j := range w.jobs[id] {
		alone = j.Group == 0
		if len(j.Tasks) == 0 {
			at(jobKey(j.ID)).job = j
		}
		for _, task := range j.Tasks {
			at(int64(task)).job = j
		}
	}
	for _, r := range w.runs[id] {
		switch {
		case alone && r.Origin.Group != 0: // of an earlier array with this id
		case r.Origin.Task != nil:
			at(int64(*r.Origin.Task)).run = r
		default:
			at(jobKey(r.ID)).run = r
		}
	}
	w.joined[id] = all
	return all
}
