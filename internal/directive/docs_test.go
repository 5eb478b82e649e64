package directive

import (
	"os"
	"regexp"
	"testing"
)

func TestManualsExamplesAreAccepted(t *testing.T) {
	manual, err := os.ReadFile("../../docs/directives.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```bash\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		accept(t, string(example[1]), alice)
	}
}
