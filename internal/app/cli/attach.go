package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

const (
	maxAttachments   = 100
	maxAttachedBytes = 16 << 20
)

var mediaTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}

// attach adds files to a prompt. What a file holds decides how, and not its name.
func (a *app) attach(in *belay.Input, paths []string) error {
	if len(paths) > maxAttachments {
		return usagef("there are %d attachments; the limit is %d", len(paths), maxAttachments)
	}
	left := maxAttachedBytes
	prompt := []string{in.Prompt}
	for _, path := range paths {
		name := filepath.Base(path)
		if path == "-" {
			name = "stdin"
		}
		data, err := a.readUpTo(path, left+1)
		switch left -= len(data); {
		case err != nil:
			return usagef("cannot attach %s: %w", name, err)
		case left < 0:
			return usagef("with %s, the attachments are larger than the limit of %d MiB", name, maxAttachedBytes>>20)
		case len(data) == 0:
			return usagef("cannot attach %s: it is empty", name)
		}
		if kind := http.DetectContentType(data); slices.Contains(mediaTypes, kind) {
			in.Media = append(in.Media, model.Media{Type: kind, Data: data})
			continue
		}
		text, err := io.ReadAll(withoutBOM(bytes.NewReader(data)))
		if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return usagef("cannot attach %s: it is not UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image; convert it to one of those", name)
		}
		prompt = append(prompt, fmt.Sprintf("<attachment name=%q>\n%s\n</attachment>", name, bytes.TrimSuffix(text, []byte("\n"))))
	}
	if in.Prompt = strings.Join(prompt, "\n\n"); len(in.Prompt) > maxStdinBytes {
		return usagef("the prompt and the attached text are larger than the limit of %d MiB", maxStdinBytes>>20)
	}
	return nil
}

func (a *app) readUpTo(path string, limit int) ([]byte, error) {
	source, done, err := a.fileOrStdin(path)
	if err != nil {
		return nil, err
	}
	defer done()
	return io.ReadAll(io.LimitReader(source, int64(limit)))
}

// warnOfStdin reports whether stdin holds something, and says so. It reads nothing, since
// those may be the next lines of a shell's loop, and waits for nothing, since stdin may stay open.
func (a *app) warnOfStdin() bool {
	file, ok := a.env.Stdin.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	unread := info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 && hasInput(file)
	if info.Mode().IsRegular() {
		offset, err := file.Seek(0, io.SeekCurrent)
		unread = err == nil && offset < info.Size()
	}
	if unread {
		a.warn("what is on stdin is not given to the model; to give it, add --attach -")
	}
	return unread
}
