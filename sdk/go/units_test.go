package paddock

import (
	"encoding/json"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"512m": 512 * MiB, "1.5GiB": 1536 * MiB, " 2 GB ": 2 * GiB, "512Mi": 512 * MiB,
		".5k": 512, "100": 100, "7 bytes": 7, "1T": TiB,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "m", "-1g", "1,5g", "1e9", "NaN", "1ib", "2 gigs", "99999999t", "1g2m"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d; want an error", text, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]Duration{
		"90s": 90 * Second, "2d": 48 * Hour, "1h30m": 90 * Minute, "1 hour 5 mins": 65 * Minute, "1.5H": 90 * Minute,
		"90": 90 * Second, "0.25": 250 * Millisecond, "250ms": 250 * Millisecond,
		"1w": 7 * Day, "0": 0, "2m0s": 2 * Minute,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "s", "-5m", "1h30", "5 5", "1y", "1mo", "5ds", "1:30", "99999w"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v; want an error", text, got)
		}
	}
}

func TestUnitsInJSON(t *testing.T) {
	var req CreateRequest
	if err := json.Unmarshal([]byte(`{"memory": "1g", "disk": 2e9, "ttl": 1.5}`), &req); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(req)
	if want := `{"memory":1073741824,"disk":2000000000,"ttl":1.5}`; string(got) != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
