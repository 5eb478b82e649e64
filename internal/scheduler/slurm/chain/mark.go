// Package chain decides when a job may start that depends on another's results.
// It does no I/O and reads no clock.
//
// Slurm meets afterok and aftercorr as soon as a job ends. So the submit filter,
// packaging/job_submit.lua, puts off the start of such a successor for decades,
// and marks it in its comment. The controller gives the job its own start time
// back once the results are saved, or fails its dependency if they are lost.
package chain

import (
	"regexp"
	"strconv"
	"strings"
)

// A Mark is the filter's note on a job that it has deferred.
type Mark struct {
	// Text is the mark as the comment has it, and Comment what the job's user wrote there.
	Text, Comment string
	// Begin is the job's own start time in Unix seconds, or 0.
	Begin int64
	terms []term
	// any means that one term is enough, as with "?" between them.
	any bool
}

// A term is a dependency on one job, array or task.
type term struct {
	// kind is Slurm's word, in lower case.
	kind string
	id   uint32
	task int64
	// delayed is true of "after:ID+MINUTES".
	delayed bool
}

const (
	allTasks = -1
	// maxTerms is above what Slurm's limit of 128 KiB lets anybody spell out, and bounds ranges of tasks.
	maxTerms = 100_000
	// inAdminComment stands for a dependency that is too long for a comment.
	inAdminComment = "-"
)

var (
	// markPattern must match nothing that the filter would leave in a user's comment.
	markPattern = regexp.MustCompile(` ?(\[dac-wait ([\w:,?+*\[\]-]+) begin=([0-9]{1,10})\])`)
	// Slurm's separators also occur inside the brackets of a range of tasks.
	wordPattern = regexp.MustCompile(`(?:[^:,?\[]|\[[^\]]*\])+`)
	jobPattern  = regexp.MustCompile(`^\+?([0-9]+)(?:_(?:\*|([0-9]+)|\[([0-9,-]+)\]))?(\+[0-9]+)?`)
)

// FindMark reads the mark in a job's comment, if it has one.
func FindMark(comment, adminComment string) (m Mark, found bool) {
	match := markPattern.FindStringSubmatch(comment)
	if match == nil {
		return m, false
	}
	m.Text = match[1]
	m.Comment = strings.Replace(comment, match[0], "", 1)
	m.Begin, _ = strconv.ParseInt(match[3], 10, 64) // the pattern has checked it
	dependency := match[2]
	if dependency == inAdminComment {
		long := markPattern.FindStringSubmatch(adminComment)
		if long == nil {
			return m, false
		}
		dependency = long[2]
	}
	m.terms = parseDependency(dependency)
	m.any = strings.Contains(dependency, "?")
	return m, len(m.terms) <= maxTerms
}

// parseDependency reads what Slurm has accepted, so it passes over whatever it does not know.
func parseDependency(text string) (terms []term) {
	kind := ""
	for _, word := range wordPattern.FindAllString(strings.ToLower(text), -1) {
		match := jobPattern.FindStringSubmatch(word)
		if match == nil {
			kind = word
			continue
		}
		id, err := strconv.ParseUint(match[1], 10, 32)
		if err != nil {
			continue
		}
		t := term{kind: kind, id: uint32(id), task: allTasks, delayed: match[4] != ""}
		tasks := match[2] + match[3]
		if tasks == "" {
			terms = append(terms, t)
		}
		for part := range strings.FieldsFuncSeq(tasks, func(r rune) bool { return r == ',' }) {
			from, to, isRange := strings.Cut(part, "-")
			if !isRange {
				to = from
			}
			first, _ := strconv.ParseUint(from, 10, 32)
			last, _ := strconv.ParseUint(to, 10, 32)
			for t.task = int64(first); t.task <= int64(last) && len(terms) <= maxTerms; t.task++ {
				terms = append(terms, t)
			}
		}
	}
	return terms
}

// Predecessors returns the ids that m names.
func (m Mark) Predecessors() (ids []uint32) {
	for _, t := range m.terms {
		if len(ids) == 0 || ids[len(ids)-1] != t.id {
			ids = append(ids, t.id)
		}
	}
	return ids
}

// needsResults is true of the kinds of dependency that mean "succeeded and saved".
func (t term) needsResults() bool { return t.kind == "afterok" || t.kind == "aftercorr" }
