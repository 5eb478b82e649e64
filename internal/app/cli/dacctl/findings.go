package dacctl

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/model"
)

func problems(findings []model.Finding) error {
	if len(findings) == 0 {
		return nil
	}
	return fmt.Errorf("problems found: %d", len(findings))
}

func describeFinding(f model.Finding) string {
	return safetext.Escape(strings.TrimPrefix(f.Host+": "+f.Check+": "+f.Problem, ": "))
}

func printFindings(cmd *cobra.Command, findings []model.Finding, examined int) {
	for _, f := range findings {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n    fix: %s\n", describeFinding(f), safetext.Escape(f.Fix))
	}
	if len(findings) == 0 {
		fmt.Fprintf(cmd.OutOrStdout(), "No problems found. Hosts examined: %d\n", examined)
	}
}
