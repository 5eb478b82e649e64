package directive

import "dataaccelerator/internal/model"

// A Language is the directives of buffers and staging, and those that the services add.
type Language struct{}

// Parse judges a script by the language alone.
func (Language) Parse(script []byte, c Context) (Result, error) { return Parse(script, c) }

// Header drops a script's commands.
func (Language) Header(script []byte) []byte { return Header(script) }

// ParseSubmission judges a job at its submission.
func (Language) ParseSubmission(script []byte, option string, lua bool) (model.Request, error) {
	return ParseSubmission(script, option, lua)
}

// CreatedNames returns the names on a script's create_persistent lines.
func (Language) CreatedNames(script []byte, c Context) []string { return CreatedNames(script, c) }

// CheckRoots refuses central paths outside every root.
func (Language) CheckRoots(r model.Request, centralRoots []string) error {
	return CheckRoots(r, centralRoots)
}
