package policy

// Confinement is the kernel's hold on a session.
type Confinement struct {
	// Active means that the session was started with --confine.
	Active bool `json:"active"`
}

var confineKeys []key
