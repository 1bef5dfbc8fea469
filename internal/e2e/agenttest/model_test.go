package agenttest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
)

// A model is the mock. It passes each request that offers tools to the test, and waits for the test's answer.
type model struct {
	requests chan request
	answers  chan call
	served   atomic.Int32
}

func newModel() *model { return &model{requests: make(chan request), answers: make(chan call)} }

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body request
	speak := protocolFor(r.URL.Path)
	if speak == nil || json.NewDecoder(r.Body).Decode(&body) != nil {
		http.NotFound(w, r)
		return
	}
	var answer call
	if tools, _ := body["tools"].([]any); len(tools) > 0 { // the others ask for a title or the like
		select {
		case m.requests <- body:
		case <-r.Context().Done():
			return
		}
		select {
		case answer = <-m.answers:
		case <-r.Context().Done():
			return
		}
	}
	name, _ := body["model"].(string)
	w.Header().Set("Content-Type", "text/event-stream")
	speak(w, name, int(m.served.Add(1)), answer)
}

type request object

// news returns what the model is told after its own last call, so that neither an earlier result
// nor its own words can satisfy a check. Before the first call, that is the whole request.
func (r request) news() string {
	for _, key := range []string{"messages", "input", "contents"} {
		history, _ := r[key].([]any)
		for i, item := range slices.Backward(history) {
			if fromModel(item) {
				return textOf(history[i+1:])
			}
		}
	}
	return textOf(object(r))
}

func fromModel(item any) bool {
	fields, _ := item.(object)
	return fields["role"] == "assistant" || fields["role"] == "model" ||
		fields["type"] == "function_call" || fields["type"] == "custom_tool_call"
}

// textOf returns every string in a JSON value, each on lines of its own.
func textOf(value any) string {
	var text strings.Builder
	switch value := value.(type) {
	case string:
		return value + "\n"
	case []any:
		for _, element := range value {
			text.WriteString(textOf(element))
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			text.WriteString(textOf(value[key]))
		}
	}
	return text.String()
}
