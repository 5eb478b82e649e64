package directive

import (
	"strings"
	"testing"

	"dataaccelerator/internal/model"
)

func TestArchiveLines(t *testing.T) {
	const in, out = "#DW stage_in type=archive destination=$DW_JOB_STRIPED/d source=", "#DW stage_out type=archive source=$DW_JOB_STRIPED/d destination="
	for lines, mistake := range map[string]string{
		in + "/p/any.name":                    "",
		in + "/p/a.tar\n" + in + "/p/b.zip":   "",
		in + "/p/a.tar\n" + out + "/p/a.tar":  "",
		out + "/p/%j.TAR.GZ":                  "",
		out + "~/a.tzst verify=yes":           "",
		in + "/p/":                            "add the archive's name",
		out + "/p/a.tar.xz":                   model.ArchiveEndings,
		out + "/p/a.gz":                       model.ArchiveEndings,
		out + "/p/a.tar/":                     "must name the archive",
		out + "/p/a.zip\n" + out + "/p/a.zip": "give each archive its own",
		out + "/p/a.tar\n#DW stage_out type=directory source=$DW_JOB_STRIPED/e destination=/p/a.tar": "give each archive its own",
	} {
		_, err := plain.Parse([]byte(job+lines), alice)
		if (err == nil) != (mistake == "") || (err != nil && !strings.Contains(err.Error(), mistake)) {
			t.Errorf("%s: want %q, got %v", lines, mistake, err)
		}
	}
}
