package mockmodel

import (
	"cmp"
	"encoding/json"
	"strings"
)

// lastWords end every conversation.
const lastWords = "done"

// content is a string, or a list of blocks.
type content []block

type block struct {
	Type, Text string
	Content    content
	IsError    bool `json:"is_error"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

// text shows a block that has none, such as an image, by its type.
func (c content) text() string {
	var parts []string
	for _, b := range c {
		if b.Text == "" && b.Type != "" {
			b.Text = "[" + b.Type + "]"
		}
		parts = append(parts, b.Text)
	}
	return strings.Join(parts, "\n")
}

type tool struct{ Name, Type string }

func names(tools []tool) (list []string) {
	for _, t := range tools {
		list = append(list, cmp.Or(t.Name, t.Type))
	}
	return list
}

func readAnthropic(body []byte) (turn, error) {
	var request struct {
		Tools    []tool
		Messages []struct{ Content content }
	}
	err := json.Unmarshal(body, &request)
	said := turn{tools: names(request.Tools)}
	for _, message := range request.Messages {
		for _, b := range message.Content {
			if b.Type == "tool_result" {
				said.results = append(said.results, Result{b.Content.text(), b.IsError})
			}
		}
	}
	return said, err
}

func writeAnthropic(out events, id string, call *Call) {
	start, delta, stop := Input{"type": "text", "text": ""}, Input{"type": "text_delta", "text": lastWords}, "end_turn"
	if call != nil {
		start = Input{"type": "tool_use", "id": id, "name": call.Tool, "input": Input{}}
		delta, stop = Input{"type": "input_json_delta", "partial_json": encode(call.Input)}, "tool_use"
	}
	usage := Input{"input_tokens": 1, "output_tokens": 1}
	out.send("message_start", Input{"message": Input{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "mock", "content": []Input{}, "usage": usage}})
	out.send("content_block_start", Input{"index": 0, "content_block": start})
	out.send("content_block_delta", Input{"index": 0, "delta": delta})
	out.send("content_block_stop", Input{"index": 0})
	out.send("message_delta", Input{"delta": Input{"stop_reason": stop}, "usage": usage})
	out.send("message_stop", Input{})
}

func readOpenAI(body []byte) (turn, error) {
	var request struct {
		Tools []tool
		Input []struct {
			Type   string
			Output content
		}
	}
	err := json.Unmarshal(body, &request)
	said := turn{tools: names(request.Tools)}
	for _, item := range request.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			said.results = append(said.results, Result{Text: item.Output.text()})
		}
	}
	return said, err
}

func writeOpenAI(out events, id string, call *Call) {
	item := Input{"type": "message", "role": "assistant", "id": "msg_" + id, "content": []Input{{"type": "output_text", "text": lastWords}}}
	switch {
	case call == nil:
	case call.Text != "":
		item = Input{"type": "custom_tool_call", "call_id": id, "name": call.Tool, "input": call.Text}
	default:
		item = Input{"type": "function_call", "call_id": id, "name": call.Tool, "arguments": encode(call.Input)}
	}
	out.send("response.created", Input{"response": Input{"id": "resp_" + id}})
	out.send("response.output_item.done", Input{"item": item})
	out.send("response.completed", Input{"response": Input{"id": "resp_" + id}})
}

func readGoogle(body []byte) (said turn, err error) {
	var request struct {
		Tools    []struct{ FunctionDeclarations []tool }
		Contents []struct {
			Parts []struct {
				FunctionResponse *struct {
					Response struct{ Output, Error string }
				}
			}
		}
	}
	err = json.Unmarshal(body, &request)
	for _, group := range request.Tools {
		said.tools = append(said.tools, names(group.FunctionDeclarations)...)
	}
	for _, message := range request.Contents {
		for _, part := range message.Parts {
			if r := part.FunctionResponse; r != nil {
				said.results = append(said.results, Result{r.Response.Output + r.Response.Error, r.Response.Error != ""})
			}
		}
	}
	return said, err
}

func writeGoogle(out events, _ string, call *Call) {
	part := Input{"text": lastWords}
	if call != nil {
		part = Input{"functionCall": Input{"name": call.Tool, "args": call.Input}}
	}
	out.send("", Input{"candidates": []Input{{"content": Input{"role": "model", "parts": []Input{part}}, "finishReason": "STOP"}}})
}
