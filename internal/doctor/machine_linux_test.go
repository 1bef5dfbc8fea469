package doctor

import (
	"strings"
	"testing"
)

func TestAppArmorInAContainer(t *testing.T) {
	if d := (appArmor{enabled: true, label: "docker-default (enforce)"}).examine(true); d.Status != Warning || !strings.Contains(d.Fix, "apparmor=unconfined") {
		t.Errorf("in a container: %+v", d)
	}
}
