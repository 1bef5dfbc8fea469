package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// programs are put on PATH for all tests. Each is this test binary under another name.
var programs = map[string]func(){"guardfs": main}

func TestMain(m *testing.M) { testscript.Main(m, programs) }
