package mask

import "strings"

// Print lets a process recognise a secret that it was never told, without revealing the secret.
// A gateway needs that for a client's key, which comes only with model requests, and may turn up
// later in a tool's result at another gateway.
type Print struct {
	Length int `json:"length"`
	// Sum is that of the secret's bytes. It lets a search skip most places without hashing.
	Sum  int    `json:"sum"`
	Hash string `json:"hash"`
}

// PrintsOf returns a print for each form in which a service may echo a secret.
func PrintsOf(secret, salt string) []Print {
	var prints []Print
	for _, form := range formsOf(secret) {
		p := Print{Length: len(form), Hash: fingerprint(form, salt)}
		for i := range len(form) {
			p.Sum += int(form[i])
		}
		prints = append(prints, p)
	}
	return prints
}

// Expect has the masker mask the secrets with these prints, which were made with this salt.
func (m *Masker) Expect(salt string, prints []Print) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.salt, m.prints = salt, prints
	m.expecting.Store(len(prints) > 0)
}

// recognise learns the expected secrets that occur in text.
func (m *Masker) recognise(text string) {
	m.mu.RLock()
	prints, salt := m.prints, m.salt
	m.mu.RUnlock()
	for _, p := range prints {
		sum := 0
		for end := 1; end <= len(text); end++ {
			start := end - p.Length
			if sum += int(text[end-1]); start > 0 {
				sum -= int(text[start-1])
			}
			if start >= 0 && sum == p.Sum && fingerprint(text[start:end], salt) == p.Hash {
				m.Add(strings.Clone(text[start:end]))
				break
			}
		}
	}
}
