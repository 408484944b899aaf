package paddock

import "encoding/json"

// Result is something that a cell gave or displayed, in each form that it has.
type Result struct {
	Main     bool            `json:"main" doc:"It is the value of the cell's last expression"`
	Text     string          `json:"text,omitempty"`
	HTML     string          `json:"html,omitempty" doc:"The sandbox wrote it, as it did the SVG: show it only in a sandboxed frame"`
	Markdown string          `json:"markdown,omitempty"`
	LaTeX    string          `json:"latex,omitempty"`
	SVG      string          `json:"svg,omitempty"`
	PNG      []byte          `json:"png,omitempty"`
	JPEG     []byte          `json:"jpeg,omitempty"`
	PDF      []byte          `json:"pdf,omitempty"`
	JSON     json.RawMessage `json:"json,omitempty"`
	Table    *Table          `json:"table,omitempty"`
	Charts   []Chart         `json:"charts,omitempty" doc:"The data behind a matplotlib figure: one for each of its axes"`

	Extra map[string]json.RawMessage `json:"extra,omitempty" doc:"Any other forms, by their media types"`
}

// Table is the start of a data frame, a query's rows, or an array of objects.
type Table struct {
	Columns   []Column `json:"columns" nullable:"false"`
	Rows      [][]any  `json:"rows" nullable:"false" doc:"Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings, and a missing value is null"`
	TotalRows *int64   `json:"total_rows" doc:"Null for a query that has more rows than were read"`
	Truncated bool     `json:"truncated" doc:"It has more than these 1000 rows or 200 columns"`
}

// Column is one of a table's.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type" doc:"As its language calls it"`
}

// Chart is what was plotted on one pair of axes.
type Chart struct {
	Type   string   `json:"type" doc:"That of its series, or mixed, or unknown if none could be read"`
	Title  string   `json:"title"`
	X      Axis     `json:"x"`
	Y      Axis     `json:"y"`
	Series []Series `json:"series" nullable:"false"`
}

// Axis is one of a chart's.
type Axis struct {
	Label      string    `json:"label"`
	Scale      string    `json:"scale" doc:"Such as linear, log, datetime or category"`
	Ticks      []float64 `json:"ticks"`
	TickLabels []string  `json:"tick_labels"`
}

// Series is one line, or one set of bars, dots, slices or boxes.
type Series struct {
	Type      string  `json:"type" doc:"line, scatter, bar, pie or box"`
	Label     string  `json:"label"`
	Points    []Point `json:"points" doc:"Of a bar or a slice, x is its name or place, and y its length or share"`
	Boxes     []Box   `json:"boxes,omitempty"`
	Truncated bool    `json:"truncated,omitempty" doc:"It has more than these 10,000 points"`
}

// Point has numbers, or strings as in a table.
type Point struct {
	X any `json:"x"`
	Y any `json:"y"`
}

// Box is one of a box plot's. Min and Max are the ends of its whiskers.
type Box struct {
	Label         string    `json:"label"`
	Min           float64   `json:"min"`
	FirstQuartile float64   `json:"first_quartile"`
	Median        float64   `json:"median"`
	ThirdQuartile float64   `json:"third_quartile"`
	Max           float64   `json:"max"`
	Outliers      []float64 `json:"outliers"`
}
