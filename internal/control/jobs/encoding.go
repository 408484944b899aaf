package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// formatVersion is the version of the JSON inside a job's ciphertexts.
const formatVersion = 1

// Each ciphertext is bound to its job's ID and to the name of its part, so that none can be passed off as another.
const (
	progressPart = "progress"
	requestPart  = "0"
)

// logPart names a run of log entries by the number of its last entry.
func logPart(last int64) string { return strconv.FormatInt(last, 10) }

// envelope is the plaintext of one part of a job. Only the progress has an origin.
type envelope[T any] struct {
	Version int          `json:"version"`
	Origin  audit.Origin `json:"origin,omitzero"`
	Value   T            `json:"value"`
}

func (m *Manager) encrypt(
	ctx context.Context, record *database.Job, part string, origin audit.Origin, value any,
) ([]byte, error) {
	plaintext, err := json.Marshal(envelope[any]{Version: formatVersion, Origin: origin, Value: value})
	if err != nil {
		return nil, fmt.Errorf("encode the job %s: %w", record.ID, err)
	}
	return m.keys.Encrypt(ctx, record.Team, keyring.Jobs, plaintext, record.ID+" "+part)
}

func decrypt[T any](ctx context.Context, m *Manager, jobID, part string, ciphertext []byte) (*envelope[T], error) {
	plaintext, err := m.keys.Decrypt(ctx, ciphertext, jobID+" "+part)
	if err != nil {
		return nil, err
	}

	var decoded envelope[T]
	if err := json.Unmarshal(plaintext, &decoded); err != nil {
		return nil, fmt.Errorf("decode the job %s: %w", jobID, err)
	}
	if decoded.Version > formatVersion {
		return nil, fmt.Errorf("the job %s has format version %d, but this release reads only version %d",
			jobID, decoded.Version, formatVersion)
	}
	return &decoded, nil
}

// Seconds is a duration that is stored as a number of seconds.
type Seconds time.Duration

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', -1, 64), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	var seconds float64
	if err := json.Unmarshal(data, &seconds); err != nil {
		return fmt.Errorf("decode a number of seconds: %w", err)
	}
	*s = Seconds(math.Round(seconds * float64(time.Second)))
	return nil
}
