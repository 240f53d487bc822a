package mask

import "slices"

// maxPassing keeps a process that renews its tokens for a year from searching every text for all of them.
const maxPassing = 256

type passing struct {
	secret string
	forms  []string
}

// AddPassing is [Masker.AddInferred] for a short-lived secret, such as an access token. The masker
// forgets the one that was added longest ago once it has too many.
func (m *Masker) AddPassing(secret string) {
	if len(secret) < minInferred {
		return
	}
	if m.Parent != nil { // A token serves many runs.
		m.Parent.AddPassing(secret)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	added := passing{secret: secret}
	if i := slices.IndexFunc(m.passing, func(p passing) bool { return p.secret == secret }); i >= 0 {
		added = m.passing[i]
		m.passing = slices.Delete(m.passing, i, i+1)
	} else {
		added.forms = formsOf(secret)
	}
	m.passing = append(m.passing[max(0, len(m.passing)+1-maxPassing):], added)
}
