package buffer

// A Pool is a named store of capacity that buffers are cut from.
type Pool struct {
	Name    string `json:"name"`
	Backend string `json:"backend"`
	Grain   Size   `json:"grain_bytes"`
	Total   Size   `json:"total_bytes"`
	Free    Size   `json:"free_bytes"`
	// UserLimit, if set, is the most that one user's buffers may hold together.
	UserLimit Size `json:"user_limit_bytes,omitempty"`
	// Features lists what the pool offers beyond scratch space.
	Features []Feature `json:"features,omitempty"`
}

// A Feature is something that a directive can ask of a pool.
type Feature string

// The features.
const (
	CacheFeature Feature = "cache"
	SwapFeature  Feature = "swap"
	ShareFeature Feature = "share"
)
