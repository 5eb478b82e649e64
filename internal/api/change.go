package api

import "dataaccelerator/internal/model"

// Changes to a live buffer, by its owner or an administrator.
var (
	// Grow returns once the new capacity is usable. It is refused if the pool
	// has no room now, even without its unused data sets. Asking for the present capacity finishes a growth that failed.
	Grow = Procedure[GrowRequest, Status]{"Grow"}
	// Share gives or takes access to a persistent buffer, for jobs set up afterwards.
	Share = Procedure[ShareRequest, Status]{"Share"}
)

// GrowRequest gives a buffer's new total capacity.
type GrowRequest struct {
	Name     string     `json:"name"`
	Capacity model.Size `json:"capacity_bytes"`
}

// ShareRequest sets the access of users and groups, by name. Empty Access takes it away.
type ShareRequest struct {
	Name   string       `json:"name"`
	Users  []string     `json:"users,omitempty"`
	Groups []string     `json:"groups,omitempty"`
	Access model.Access `json:"access,omitempty"`
}
