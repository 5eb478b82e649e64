package api

import (
	"slices"

	"dataaccelerator/internal/model"
)

// OnAdminHost reports whether the call comes from a host with the admin or the controller role.
func (c Caller) OnAdminHost() bool {
	return slices.Contains(c.Roles, model.AdminRole) || slices.Contains(c.Roles, model.ControllerRole)
}
