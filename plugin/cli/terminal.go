package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"sigs.k8s.io/yaml"
)

// Report is the result of a command.
type Report interface {
	// Print writes it for people.
	Print(*Terminal)
}

// Terminal is where a command writes.
type Terminal struct {
	Out, Err io.Writer
	// Format is "", "wide", "json" or "yaml".
	Format string
}

type colour string

const (
	plain  colour = ""
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	bold   colour = "1"
)

// cell is text that is shown in one colour.
type cell struct {
	colour colour
	text   string
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Show prints a report in the chosen format.
func (t *Terminal) Show(report Report) error {
	if t.encodes() {
		return t.encode(report)
	}
	report.Print(t)
	return nil
}

// encodes reports whether the output is for programs.
func (t *Terminal) encodes() bool {
	return t.Format == "json" || t.Format == "yaml"
}

func (t *Terminal) encode(value any) error {
	encoded, err := json.MarshalIndent(value, "", "    ")
	if encoded = append(encoded, '\n'); t.Format == "yaml" {
		encoded, err = yaml.Marshal(value)
	}
	if err == nil {
		_, err = t.Out.Write(encoded)
	}
	return err
}

// paint also keeps another cluster's words from controlling the terminal.
func (t *Terminal) paint(c cell) string {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, c.text)
	if c.colour == plain || os.Getenv("NO_COLOR") != "" || !isTerminal(t.Out) {
		return text
	}
	return "\x1b[" + string(c.colour) + "m" + text + "\x1b[0m"
}

func (t *Terminal) line(cells ...cell) {
	for _, c := range cells {
		_, _ = io.WriteString(t.Out, t.paint(c))
	}
	_, _ = io.WriteString(t.Out, "\n")
}

func (t *Terminal) printf(format string, args ...any) {
	t.line(cell{text: fmt.Sprintf(format, args...)})
}

// table aligns rows by what is seen of them, which a tabwriter cannot tell from colours.
func (t *Terminal) table(rows [][]cell) {
	t.continueTable(nil, rows)
}

// continueTable takes the widths of the columns above, and returns those that it has used.
func (t *Terminal) continueTable(widths []int, rows [][]cell) []int {
	for _, row := range rows {
		for i, c := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	for _, row := range rows {
		var cells []cell
		for i, c := range row {
			if cells = append(cells, c); i < len(row)-1 {
				cells = append(cells, cell{text: strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text)+3)})
			}
		}
		t.line(cells...)
	}
	return widths
}

func row(texts ...string) []cell {
	cells := make([]cell, len(texts))
	for i, text := range texts {
		cells[i].text = cmp.Or(text, "<none>")
	}
	return cells
}

// Busy shows, on a terminal, that something takes long. Call the result when it is over.
func (t *Terminal) Busy(what string) (done func()) {
	if !isTerminal(t.Err) {
		return func() {}
	}
	stop, began := make(chan struct{}), time.Now()
	var shown sync.WaitGroup
	shown.Go(func() {
		for {
			select {
			case <-stop:
				_, _ = io.WriteString(t.Err, "\r\x1b[K")
				return
			case <-time.After(time.Second):
				_, _ = fmt.Fprintf(t.Err, "\r%s (%.0fs)", what, time.Since(began).Seconds())
			}
		}
	})
	return func() { close(stop); shown.Wait() }
}
