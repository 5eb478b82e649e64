package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/model"
)

func TestAdministrationNeedsRootOnAnAdminHost(t *testing.T) {
	handler := Admin{Controller: new(server.Controller)}.Handler()
	for _, caller := range []api.Caller{
		{UID: 1000, Host: "ctl", Roles: []model.Role{model.AdminRole}},
		{UID: 0, Host: "c1", Roles: []model.Role{model.ComputeRole, model.LoginRole}},
	} {
		for _, name := range []string{
			api.ListHosts.Name, api.ListDrives.Name, api.Adopt.Name, api.ChangeHost.Name, api.ChangeDrive.Name, api.Doctor.Name,
			api.Plan.Name, api.Fsck.Name, api.Audit.Name, api.GetBackup.Name, api.GetOverview.Name, api.MeasureLinks.Name,
		} {
			request := httptest.NewRequestWithContext(api.WithCaller(t.Context(), caller), http.MethodPost, api.ServicePath+name, strings.NewReader("{}"))
			request.Header.Set("Content-Type", "application/json")
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, request)
			if response.Code != http.StatusForbidden {
				t.Errorf("%s by uid %d on %s gave %d: %s", name, caller.UID, caller.Host, response.Code, response.Body)
			}
		}
	}
}
