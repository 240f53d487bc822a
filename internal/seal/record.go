// Package seal encrypts the records of a store with AES-256-GCM.
//
// It has nothing to do with mask.Sealed, which is text whose secrets have been taken out.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"

	"github.com/belay/belay/journal"
)

// A sealed record is the byte mark, its key's id, a random nonce, the ciphertext and its tag.
const (
	// mark stands where any other record has its format. Versions that cannot seal take it for
	// a newer format, and refuse the record.
	mark       = 0x80
	headerSize = 1 + idSize
	// Overhead is how many bytes sealing adds to a record.
	Overhead = headerSize + 12 + 16
)

// IsSealed reports whether a record is sealed.
func IsSealed(record []byte) bool { return len(record) > 0 && record[0] == mark }

// Cipher seals and opens the records of one log. It is not safe for concurrent use.
//
// Each log has a key of its own, derived from the store's. So a record opens only in its log,
// and no key comes near the 2³² records that random nonces are safe for.
type Cipher struct {
	keys Keys
	log  journal.Log
	// gcm is that of the key which was used last.
	gcm   cipher.AEAD
	keyID string
}

// For returns the cipher of a log.
func (k Keys) For(log journal.Log) *Cipher { return &Cipher{keys: k, log: log} }

func (c *Cipher) use(k key) cipher.AEAD {
	if c.keyID != k.id {
		// Neither can fail with a key of this size.
		block, _ := aes.NewCipher(derive(k.secret, "log\x00"+c.log.Kind+"\x00"+c.log.Name, keySize))
		c.gcm, _ = cipher.NewGCMWithRandomNonce(block)
		c.keyID = k.id
	}
	return c.gcm
}

// Seal seals the record that has this index in the log. Without a key, it returns the record.
func (c *Cipher) Seal(index int, record []byte) []byte {
	if !c.keys.Seals() {
		return record
	}
	k := c.keys.list[0]
	header := append(append(make([]byte, 0, len(record)+Overhead), mark), k.id...)
	return c.use(k).Seal(header, nil, record, position(index))
}

// Open reverses [Cipher.Seal], and returns a record that is not sealed as it is. It fails
// with [ErrKey] or [journal.ErrDamaged].
func (c *Cipher) Open(index int, record []byte) ([]byte, error) {
	if !IsSealed(record) {
		return record, nil
	}
	if len(record) >= Overhead {
		k, err := c.keys.find(string(record[1:headerSize]), "it")
		if err != nil {
			return nil, err
		}
		if plain, err := c.use(k).Open(nil, nil, record[headerSize:], position(index)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("%w (a sealed record has been changed or moved); restore the store from a backup", journal.ErrDamaged)
}

func position(index int) []byte { return binary.AppendUvarint(nil, uint64(index)) }
