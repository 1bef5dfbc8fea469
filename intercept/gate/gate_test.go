package gate

import (
	"strings"
	"testing"

	"guardfs/policy"
)

func TestShorteningAComplaintShowsNoSecret(t *testing.T) {
	complaint := strings.Repeat(".", 175) + " https://user:open-sesame@example.com"
	result := Run(policy.Gate{Checker: []string{"sh", "-c", `echo "$0" >&2; exit 2`, complaint}, Seconds: 30}, t.TempDir())
	if !result.Failed || !strings.Contains(result.Cause, "https://user:") || strings.Contains(result.Cause, "sesame") {
		t.Errorf("got %+v", result)
	}
}
