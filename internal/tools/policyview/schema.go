package policyview

import (
	"slices"

	"github.com/sbx-run/sbx/profile"
)

// Schema is the part of JSON Schema (draft 7, which editors know best) that the
// policy format needs.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	MinLength   int                `json:"minLength,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	OneOf       []*Schema          `json:"oneOf,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	// Additional is false or a *Schema.
	Additional any `json:"additionalProperties,omitempty"`
}

// PolicySchema describes a policy file. It is made from the same table of keys
// that the parser uses.
func PolicySchema() *Schema {
	root := object()
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "sbx policy"
	root.Properties["$schema"] = typed("string")
	for _, info := range profile.Keys() {
		parent := root
		section, name := info.Key.Split()
		if section != "" {
			if root.Properties[section] == nil {
				root.Properties[section] = object()
			}
			parent = root.Properties[section]
		}
		parent.Properties[name] = keySchema(info)
	}
	return root
}

func typed(types ...string) *Schema { return &Schema{Type: types} }

func object() *Schema {
	return &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, Additional: false}
}

func keySchema(info profile.KeyInfo) *Schema {
	schema := valueSchema(info)
	switch info.Shape {
	case profile.List, profile.Records:
		schema = &Schema{AnyOf: []*Schema{{Type: []string{"array", "null"}, Items: schema}, schema}}
	case profile.Mapping, profile.Table:
		schema = &Schema{Type: []string{"object", "null"}, Additional: schema}
	}
	schema.Description = info.Help
	if info.Default != "" {
		schema.Description += " Default: " + info.Default + "."
	}
	return schema
}

func valueSchema(info profile.KeyInfo) *Schema {
	switch info.Type {
	case profile.TypeChoice:
		return &Schema{Enum: info.Choices}
	case profile.TypeBool:
		return typed("boolean")
	case profile.TypeVersion:
		return &Schema{Type: []string{"integer"}, Minimum: new(1), Maximum: new(1)}
	case profile.TypePort, profile.TypeService:
		return &Schema{Type: []string{"integer", "string"}, Minimum: new(1), Maximum: new(65535)}
	case profile.TypeCount:
		return &Schema{Type: []string{"integer"}, Minimum: new(0)}
	case profile.TypeDuration, profile.TypeSize:
		return &Schema{Type: []string{"string", "number"}, Minimum: new(0)}
	case profile.TypeAssignment:
		return typed("string", "number", "boolean")
	case profile.TypeKey:
		return &Schema{Enum: lockable()}
	case profile.TypeSecret:
		return secretSchema()
	case profile.TypeAgent:
		return agentSchema()
	case profile.TypeRequests:
		return requestsSchema()
	case profile.TypeProbe:
		return probeSchema()
	default:
		return &Schema{Type: []string{"string"}, MinLength: 1}
	}
}

func lockable() []string {
	var names []string
	for _, info := range profile.Keys() {
		if section, _ := info.Key.Split(); section != "" && !slices.Contains(names, section) {
			names = append(names, section)
		}
		names = append(names, string(info.Key))
	}
	return names
}

func probeSchema() *Schema {
	probe := object()
	probe.Type = []string{"object"}
	probe.Properties["expect"] = &Schema{Enum: []string{"allow", "deny"}}
	for _, kind := range []string{"read", "write", "connect", "run"} {
		probe.Properties[kind] = typed("string")
		required := []string{kind, "expect"}
		if kind == "run" {
			required = required[:1]
		}
		probe.OneOf = append(probe.OneOf, &Schema{Required: required})
	}
	return probe
}

// texts is a list of strings, or one in place of it.
func texts() *Schema {
	one := &Schema{Type: []string{"string"}, MinLength: 1}
	return &Schema{AnyOf: []*Schema{{Type: []string{"array"}, Items: one}, one}}
}

func secretSchema() *Schema {
	return &Schema{Type: []string{"object"}, Required: []string{"hosts"}, Additional: false, Properties: map[string]*Schema{
		"hosts": texts(), "headers": texts(), "query": texts(), "file": typed("string"), "exclusive": typed("boolean"),
		"command": {Type: []string{"array"}, Items: typed("string", "number", "boolean")},
	}}
}

func agentSchema() *Schema {
	return &Schema{Type: []string{"object"}, Additional: false, Properties: map[string]*Schema{
		"command": secretSchema().Properties["command"], "hosts": texts(), "keys": texts(), "env": texts(), "state": texts(), "read": texts(),
	}}
}

func requestsSchema() *Schema {
	return &Schema{AnyOf: []*Schema{
		{Enum: []string{profile.ReadOnly}},
		{Type: []string{"object"}, Additional: false, Properties: map[string]*Schema{"allow": texts(), "deny": texts()}},
	}}
}
