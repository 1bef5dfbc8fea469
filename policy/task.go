package policy

// A Task says what an unattended job may run.
type Task struct{}

var taskKeys []key
