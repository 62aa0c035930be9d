package main

import (
	"errors"
	"fmt"
)

// Any error spoils a measurement, so the cases are written like tests: the first one unwinds to the nearest try.
type failure struct{ error }

func try(work func()) (err error) {
	defer func() {
		r := recover()
		if f, ok := r.(failure); ok {
			err = f.error
		} else if r != nil {
			panic(r)
		}
	}()
	work()
	return nil
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(holds bool, format string, args ...any) {
	if !holds {
		check(fmt.Errorf(format, args...))
	}
}
