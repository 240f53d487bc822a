package upkeep

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

// An export is lines of text. The first is a header. Each log then has a line that names it, a
// line of base64 for each record, and a checksum, and one more checksum ends the file. A checksum
// is the SHA-256 of all lines before it, so the reader can verify a log before it uses it.
//
// With a key, the records are sealed as a store's are, and so is the line that names their log.
const (
	exportFormat = event.Format
	// maxLogBytes is the most that a store commits at once. Import writes a log in one commit,
	// because a run that arrived without its last intent could repeat that write.
	maxLogBytes = 256 << 20
	// recordOverhead is counted for each record, so that tiny ones are bounded too, and a log still fits once it is sealed.
	recordOverhead = seal.Overhead
	maxFrame       = 64 << 10
)

// frame is a line of an export that is not a record.
type frame struct {
	Format int `json:"belay_export,omitempty"`

	Kind    string `json:"kind,omitempty"`
	Name    string `json:"name,omitempty"`
	Status  string `json:"status,omitempty"`
	Label   string `json:"label,omitempty"`
	Records int    `json:"records,omitempty"`
	// Sealed holds another frame, which has those.
	Sealed []byte `json:"sealed,omitempty"`

	Checksum string `json:"sha256,omitempty"`
	End      bool   `json:"end,omitempty"`
}

// framesLog is what the frames of an export are sealed for.
var framesLog = journal.Log{Kind: "export"}

// logCopy is a whole log, on its way between stores.
type logCopy struct {
	journal.Log
	summary journal.Summary
	// run is the fold of a run's log, once that has been inspected.
	run     *state.Run
	records [][]byte
	size    int
}

func (p *logCopy) add(record []byte) error {
	if p.size += len(record) + recordOverhead; p.size > maxLogBytes {
		return refuse.Usagef("%s %q is larger than the limit of %d MiB for moving it", p.Kind, p.Name, maxLogBytes>>20)
	}
	p.records = append(p.records, record)
	return nil
}

type exportWriter struct {
	out  *bufio.Writer
	sum  hash.Hash
	keys seal.Keys
}

func newExportWriter(w io.Writer, keys seal.Keys) *exportWriter {
	e := &exportWriter{bufio.NewWriter(w), sha256.New(), keys}
	_ = e.frame(frame{Format: exportFormat}) // The buffer repeats its first error.
	return e
}

func (e *exportWriter) line(text []byte) error {
	e.sum.Write(text)
	e.sum.Write([]byte{'\n'})
	_, _ = e.out.Write(text)
	return e.out.WriteByte('\n')
}

func (e *exportWriter) frame(f frame) error {
	text, err := json.Marshal(f)
	return cmp.Or(err, e.line(text))
}

func (e *exportWriter) write(p *logCopy) error {
	opening := frame{Kind: p.Kind, Name: p.Name, Status: p.summary.Status, Label: p.summary.Label, Records: len(p.records)}
	if e.keys.Seals() {
		text, _ := json.Marshal(opening) // It holds only text and numbers.
		opening = frame{Sealed: e.keys.For(framesLog).Seal(0, text)}
	}
	_ = e.frame(opening)
	cipher := e.keys.For(p.Log)
	for i, record := range p.records {
		_ = e.line(base64.StdEncoding.AppendEncode(nil, cipher.Seal(i, record)))
	}
	return e.frame(frame{Checksum: hex.EncodeToString(e.sum.Sum(nil))})
}

func (e *exportWriter) close() error {
	return cmp.Or(e.frame(frame{Checksum: hex.EncodeToString(e.sum.Sum(nil)), End: true}), e.out.Flush())
}

// readExport visits the logs of an export, each once its checksum has been checked and it has
// been inspected. Unless the file is whole, it ends with an error.
func readExport(r io.Reader, keys seal.Keys, visit func(*logCopy) error) error {
	e := &exportReader{in: bufio.NewReader(r), sum: sha256.New(), keys: keys}
	if err := e.header(); err != nil {
		return err
	}
	for {
		p, err := e.next()
		if err != nil || p == nil {
			return err
		}
		if err := p.inspect(); err != nil {
			return err
		}
		if err := visit(p); err != nil {
			return err
		}
	}
}

type exportReader struct {
	in    *bufio.Reader
	sum   hash.Hash
	lines int
	keys  seal.Keys
}

func (e *exportReader) damaged(how string) error {
	return refuse.Usagef("the export is damaged at line %d: %s; copy or export it again", e.lines, how)
}

// line reads the next line. It accepts CRLF, since copying a text file may have changed its line ends.
func (e *exportReader) line(limit int) (text []byte, err error) {
	e.lines++
	for {
		part, err := e.in.ReadSlice('\n')
		switch text = append(text, part...); {
		case len(text) > limit:
			return nil, e.damaged("the line is too long")
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil, refuse.Usagef("the export is cut short at line %d; copy or export it again", e.lines)
		case err != nil:
			return nil, fmt.Errorf("read the export: %w", err)
		}
		text = bytes.TrimSuffix(text[:len(text)-1], []byte{'\r'})
		e.sum.Write(text)
		e.sum.Write([]byte{'\n'})
		return text, nil
	}
}

// frame reads the next line as a frame, and verifies its checksum if it has one.
func (e *exportReader) frame() (f frame, err error) {
	want := hex.EncodeToString(e.sum.Sum(nil))
	switch text, err := e.line(maxFrame); {
	case err != nil:
		return f, err
	case json.Unmarshal(text, &f) != nil:
		return f, e.damaged("the line is not what should come here")
	case f.Checksum != "" && f.Checksum != want:
		return f, e.damaged("the checksum does not match")
	}
	return f, nil
}

func (e *exportReader) header() error {
	switch f, err := e.frame(); {
	case err != nil && !errors.Is(err, refuse.ErrUsage):
		return err
	case err != nil || f.Format < 1:
		return refuse.Usagef("this is not an export, or its first line is damaged; make one with belay export, and unpack it if it is compressed")
	case f.Format > exportFormat:
		return fmt.Errorf("the export has format %d, and was %w; upgrade to import it", f.Format, journal.ErrNewerFormat)
	}
	return nil
}

func (e *exportReader) open(cipher *seal.Cipher, index int, record []byte) ([]byte, error) {
	switch plain, err := cipher.Open(index, record); {
	case errors.Is(err, journal.ErrDamaged):
		return nil, e.damaged("what is sealed there has been changed")
	case err != nil:
		return nil, refuse.Usagef("the export cannot be read: %w", err)
	default:
		return plain, nil
	}
}

// next reads the next log. It returns nil if the export ends here, and is whole.
func (e *exportReader) next() (*logCopy, error) {
	f, err := e.frame()
	if err == nil && f.Sealed != nil {
		var text []byte
		if text, err = e.open(e.keys.For(framesLog), 0, f.Sealed); err == nil && json.Unmarshal(text, &f) != nil {
			err = e.damaged("the line is not what should come here")
		}
	}
	switch {
	case err != nil:
		return nil, err
	case f.End && f.Checksum != "":
		if _, err := e.in.Peek(1); err == nil {
			return nil, e.damaged("more follows its end, and exports cannot be joined")
		}
		return nil, nil
	case f.Kind == "" || f.Records < 1:
		return nil, e.damaged("a log should begin here")
	}
	p := &logCopy{Log: journal.Log{Kind: f.Kind, Name: f.Name}, summary: journal.Summary{Status: f.Status, Label: f.Label}}
	cipher := e.keys.For(p.Log)
	for i := range f.Records {
		text, err := e.line(base64.StdEncoding.EncodedLen(maxLogBytes-p.size) + len("\r\n"))
		if err != nil {
			return nil, err
		}
		record, err := base64.StdEncoding.AppendDecode(nil, text)
		if err != nil || len(record) == 0 {
			return nil, e.damaged("a record should be here")
		}
		if record, err = e.open(cipher, i, record); err != nil {
			return nil, err
		}
		if err := p.add(record); err != nil {
			return nil, err
		}
	}
	if f, err = e.frame(); err != nil {
		return nil, err
	} else if f.Checksum == "" || f.End {
		return nil, e.damaged("a checksum should be here")
	}
	return p, nil
}
