package attrs

import (
	"os"
	"strconv"
	"syscall"
)

// The names by which tutti's binary knows to become another program. The second reports on ReportDescriptor.
const (
	execName      = "tutti-exec"
	reportingName = "tutti-exec-reporting"
)

// ReportDescriptor takes the number of the error, in one byte, if the program cannot be run. Otherwise it just closes.
const ReportDescriptor = 3

// Args are the arguments with which tutti's binary takes on s, as far as it may, and becomes the program at path.
// Without report, a program that cannot be run is a message and the exit code 127.
func (s Set) Args(path string, argv []string, report bool) []string {
	name := execName
	if report {
		name = reportingName
	}
	return append([]string{name, s.String(), path}, argv...)
}

// init runs on the thread that execs, which matters: on Linux a priority is a thread's.
func init() {
	if len(os.Args) < 4 || os.Args[0] != execName && os.Args[0] != reportingName {
		return
	}
	report := os.Args[0] == reportingName
	if report {
		syscall.CloseOnExec(ReportDescriptor)
	}
	if s, ok := Parse(os.Args[1]); ok {
		s.apply()
	}
	err := syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
	if number, ok := err.(syscall.Errno); ok && report { //nolint:errorlint // Exec wraps nothing
		_, _ = syscall.Write(ReportDescriptor, []byte{byte(number)}) // the exit code tells too
	} else {
		_, _ = os.Stderr.WriteString("cannot run " + strconv.Quote(os.Args[2]) + ": " + err.Error() + "\n") // as above
	}
	os.Exit(127)
}

// apply comes as near to s as this process is allowed.
func (s Set) apply() {
	syscall.Umask(s.Umask)
	for resource, present := range Limits() {
		// Go would put back its own idea of the limit on open files, unless that is set.
		if resource >= len(s.Limits) || s.Limits[resource] == present && resource != syscall.RLIMIT_NOFILE {
			continue
		}
		if wanted := s.Limits[resource]; syscall.Setrlimit(resource, &wanted) != nil {
			_ = syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(wanted.Cur, present.Max), Max: min(wanted.Max, present.Max)}) // there is nothing nearer
		}
	}
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, s.Nice) // only a higher one fails
}
