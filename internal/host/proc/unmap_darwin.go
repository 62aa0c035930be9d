package proc

// UnmapProgram does nothing here, where a program's unchanged pages do not count as its memory.
func UnmapProgram() {}
