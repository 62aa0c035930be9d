package home

// Locate returns the state folder without making or changing it.
func Locate() (Dir, error) {
	path, err := locate()
	return Dir(path), err
}
