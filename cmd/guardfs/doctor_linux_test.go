package main

import (
	"strings"
	"testing"
)

func TestAppArmorInAContainer(t *testing.T) {
	if d := (appArmor{enabled: true, label: "docker-default (enforce)"}).examine(true); d.Status != doubtful || !strings.Contains(d.Fix, "apparmor=unconfined") {
		t.Errorf("in a container: %+v", d)
	}
}
