package model

// A Finding is something that is wrong, and its cure.
type Finding struct {
	Host    string `json:"host"`
	Check   string `json:"check"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}
