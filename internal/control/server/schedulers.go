package server

// followSchedulers starts the loops that ask the schedulers about their jobs.
func (c *Controller) followSchedulers() {
	if c.QueuePeriod > 0 {
		go c.followSlurm()
		go c.followChains()
	}
}
