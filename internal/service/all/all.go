// Package all has the one list of services.
package all

import "dataaccelerator/internal/service"

// Services lists every service, in the order in which they are set up.
var Services = service.List{}
