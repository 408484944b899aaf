package paddock

import "encoding/json"

// Result is a value that a cell returned or displayed, in every format that is available for it.
type Result struct {
	Main     bool            `json:"main" doc:"Whether this result is the value of the cell's last expression"`
	Text     string          `json:"text,omitempty"`
	HTML     string          `json:"html,omitempty" doc:"The result as HTML. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame."`
	Markdown string          `json:"markdown,omitempty"`
	LaTeX    string          `json:"latex,omitempty"`
	SVG      string          `json:"svg,omitempty" doc:"The result as SVG. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame."`
	PNG      []byte          `json:"png,omitempty"`
	JPEG     []byte          `json:"jpeg,omitempty"`
	PDF      []byte          `json:"pdf,omitempty"`
	JSON     json.RawMessage `json:"json,omitempty"`
	Table    *Table          `json:"table,omitempty"`
	Charts   []Chart         `json:"charts,omitempty" doc:"The data behind a matplotlib figure, with one chart for each pair of axes"`

	Extra map[string]json.RawMessage `json:"extra,omitempty" doc:"Any other formats, keyed by media type"`
}

// Table holds the first rows of a data frame, a query result or an array of objects.
type Table struct {
	Columns   []Column `json:"columns" nullable:"false"`
	Rows      [][]any  `json:"rows" nullable:"false" doc:"The rows. Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings. Missing values are null."`
	TotalRows *int64   `json:"total_rows" doc:"The total number of rows, or null if a query has more rows than were read"`
	Truncated bool     `json:"truncated" doc:"Whether the table was cut to 1000 rows or 200 columns"`
}

// Column describes a column of a [Table].
type Column struct {
	Name string `json:"name"`
	Type string `json:"type" doc:"The column's type, as the cell's language names it"`
}

// Chart is the data that was plotted on one pair of axes.
type Chart struct {
	Type   string   `json:"type" doc:"The type of the chart's series, mixed if they differ, or unknown if none could be read"`
	Title  string   `json:"title"`
	X      Axis     `json:"x"`
	Y      Axis     `json:"y"`
	Series []Series `json:"series" nullable:"false"`
}

// Axis describes an axis of a [Chart].
type Axis struct {
	Label      string    `json:"label"`
	Scale      string    `json:"scale" doc:"The axis scale, such as linear, log, datetime or category"`
	Ticks      []float64 `json:"ticks"`
	TickLabels []string  `json:"tick_labels"`
}

// Series is one line of a [Chart], or one set of bars, dots, slices or boxes.
type Series struct {
	Type      string  `json:"type" doc:"line, scatter, bar, pie or box"`
	Label     string  `json:"label"`
	Points    []Point `json:"points" doc:"The data points. For a bar or a pie slice, x is its name or position, and y is its length or share."`
	Boxes     []Box   `json:"boxes,omitempty"`
	Truncated bool    `json:"truncated,omitempty" doc:"Whether the series was cut to 10,000 points"`
}

// Point is a data point. Its coordinates are numbers, or strings for the values that are strings in a [Table].
type Point struct {
	X any `json:"x"`
	Y any `json:"y"`
}

// Box is one box of a box plot. Min and Max are the ends of its whiskers.
type Box struct {
	Label         string    `json:"label"`
	Min           float64   `json:"min"`
	FirstQuartile float64   `json:"first_quartile"`
	Median        float64   `json:"median"`
	ThirdQuartile float64   `json:"third_quartile"`
	Max           float64   `json:"max"`
	Outliers      []float64 `json:"outliers"`
}
