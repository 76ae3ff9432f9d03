package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A run is all the trials that were asked for. One that fails does not stop the others.
type run struct {
	began        time.Time
	done, trials int
	results      []*result
	failures     []error
}

func runAll(rows []row) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	only, err := regexp.Compile(*onlyFlag)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	r := &run{began: time.Now()}
	if rows = r.choose(rows, only); r.trials <= 0 {
		return errors.New("-rows, -bodies and -rounds leave no trial")
	}
	if *parentDir, err = filepath.Abs(*parentDir); err != nil {
		return err
	}
	if *sharedDir, err = os.MkdirTemp(*parentDir, "fxmq-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(*sharedDir)
	defer dismissResidents(nil)

	for i, row := range rows {
		dismissResidents(rows[i:])
		for _, body := range row.bodies {
			if measured := r.measure(ctx, row, body); ctx.Err() == nil {
				r.results = append(r.results, measured)
			}
			if err := errors.Join(r.save(".md", writeTables), r.save(".svg", writeChart)); err != nil {
				return err
			}
		}
	}
	writeTables(os.Stdout, r.results)
	fmt.Fprintf(os.Stderr, "wrote %[1]s.md and %[1]s.svg in %v\n", *outFlag, time.Since(r.began).Round(time.Second))
	return errors.Join(append(r.failures, context.Cause(ctx))...)
}

// choose returns the rows, bodies and contenders that the flags name, and counts their trials.
func (r *run) choose(rows []row, only *regexp.Regexp) (wanted []row) {
	for _, row := range rows {
		row.bodies = slices.DeleteFunc(slices.Clone(row.bodies), func(body string) bool { return !chosen(*bodiesFlag, body) })
		first := row.contenders[0].name
		row.contenders = slices.DeleteFunc(slices.Clone(row.contenders), func(c contender) bool { return c.name != first && !only.MatchString(c.name) })
		if chosen(*rowsFlag, row.id) && len(row.bodies) > 0 {
			wanted, r.trials = append(wanted, row), r.trials+len(row.bodies)*len(row.contenders)**rounds
		}
	}
	return wanted
}

// chosen reports whether a list names something, or the family that it is in, as F2 does F2-keys.
func chosen(list, name string) bool {
	family, _, _ := strings.Cut(name, "-")
	names := strings.Split(list, ",")
	return list == "" || slices.Contains(names, name) || slices.Contains(names, family)
}

func (r *run) measure(ctx context.Context, row row, body string) *result {
	measured := &result{row, body, make([][]figures, len(row.contenders))}
	for round := range *rounds {
		for i := 0; i < len(row.contenders) && ctx.Err() == nil; i++ {
			name := fmt.Sprintf("%s %s, round %d: %s", row.id, body, round+1, row.contenders[i].name)
			figures, err := runTrial(row, i, body)
			var outcome any = err
			if err != nil {
				r.failures = append(r.failures, fmt.Errorf("%s: %w", name, err))
			} else {
				measured.rounds[i], outcome = append(measured.rounds[i], figures), figures
			}
			r.done++
			fmt.Fprintf(os.Stderr, "[%d/%d, %v] %s: %v\n", r.done, r.trials, time.Since(r.began).Round(time.Second), name, outcome)
		}
	}
	return measured
}

func runTrial(r row, contender int, body string) (figures, error) {
	args := []string{"-trial", r.id + "/" + r.contenders[contender].name + "/" + body, "-shared", *sharedDir}
	if contender == 0 {
		args = append(args, "-cpuprofile", *profile)
	}
	if resident := residentOf(r.contenders[contender].name); resident != nil {
		if err := resident.ready(); err != nil {
			return nil, err
		}
		args = append(args, "-server", resident.address)
	}
	if err := settle(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(*sharedDir, "trial-")
	if err != nil {
		return nil, err
	}
	result, err := runChild(append(args, "-dir", dir)...)
	return result, errors.Join(err, os.RemoveAll(dir))
}

// save writes the results so far.
func (r *run) save(suffix string, write func(io.Writer, []*result)) error {
	var text bytes.Buffer
	write(&text, r.results)
	return os.WriteFile(*outFlag+suffix, text.Bytes(), 0o644)
}
