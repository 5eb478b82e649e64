package directive

import (
	"fmt"
	"strings"
	"testing"
)

func TestDatasetLines(t *testing.T) {
	const set = "#DW stage_in type=dataset source=/p/set destination=$B/in/set\n"
	var tooMany strings.Builder
	for i := range MaxDatasets + 1 {
		fmt.Fprintf(&tooMany, "#DW stage_in type=dataset source=/p/set destination=$B/%d\n", i)
	}
	for lines, mistake := range map[string]string{
		set + "#DW stage_in type=dataset source=/p/set.tar destination=$B/in/set2":  "",
		set + "#DW stage_in type=directory source=/p/in destination=$B/in":          "",
		set + "#DW stage_out type=directory source=$B destination=/p/out":           "",
		set + "#DW stage_in type=file source=/p/a destination=$B/in/set/a":          "lies in the data set of line",
		set + "#DW stage_out type=directory source=$B/in/set/ destination=/p/out":   "lies in the data set of line",
		set + "#DW stage_in type=dataset source=/p/other destination=$B/in/set/":    "lies in the data set of line",
		"#DW stage_in type=dataset source=/p/set destination=$B/":                   "would cover the whole buffer",
		"#DW stage_out type=dataset source=$B/set destination=/p/set":               "type=directory",
		"#DW persistentdw name=p\n" + strings.Replace(set, "$B", "$P", 1) + "# end": "the job's own buffer",
		tooMany.String(): "32 data sets",
	} {
		text := strings.NewReplacer("$B", "$DW_JOB_STRIPED", "$P", "$DW_PERSISTENT_STRIPED_p").Replace(lines)
		_, err := plain.Parse([]byte(job+text), alice)
		if (err == nil) != (mistake == "") || err != nil && !strings.Contains(err.Error(), mistake) {
			t.Errorf("%s: want %q, got %v", lines, mistake, err)
		}
	}
}
