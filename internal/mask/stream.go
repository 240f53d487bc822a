package mask

import "strings"

// Stream masks the known secrets in text that arrives in pieces.
type Stream struct {
	Masker *Masker
	held   string
}

// Next returns what can be passed on: all but an end that may start a secret.
func (s *Stream) Next(piece string) string {
	text := s.held + piece
	safe := len(text)
	for _, form := range s.Masker.known() {
		for i := max(0, len(text)-len(form)+1); i < safe; i++ {
			if strings.HasPrefix(form, text[i:]) {
				safe = i
			}
		}
	}
	for _, secret := range s.Masker.find(text) {
		if secret.start < safe && safe < secret.end {
			safe = 0 // Rare enough to simply wait for more.
		}
	}
	s.held = text[safe:]
	return s.Masker.Known(text[:safe])
}

// Rest returns what Next has held back.
func (s *Stream) Rest() string { return s.Masker.Known(s.held) }
