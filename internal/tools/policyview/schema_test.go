package policyview

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"github.com/sbx-run/sbx/profile"
)

func TestSchemaAgreesWithTheParser(t *testing.T) {
	printed, err := json.Marshal(PolicySchema())
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(printed))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("sbx.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("sbx.json")
	if err != nil {
		t.Fatal(err)
	}
	for policy, valid := range map[string]bool{
		"{version: 1, use: [strict, gpu], checkpoint: true, locked: [network, env.allow]}":                  true,
		"filesystem: {allowRead: one, denyRead: [a, b], denyWrite: null, protect: existing}":                true,
		"network: {allowPorts: [5432, 'db:5432'], publish: 3000, unrestricted: false}":                      true,
		"{env: {set: {A: 1, B: x}}, limits: {timeout: 30, memory: 4GiB, processes: 5}, macos: null}":        true,
		"probes: [{read: x, expect: deny}, {run: make}]":                                                    true,
		"secrets: {A: {hosts: a.test, file: f}, B: {hosts: [b.test], command: [pass, 1], exclusive: true}}": true,
		"network: {requests: {a.test: read-only, b.test: {allow: [read-only, POST /x], deny: GET /y}}}":     true,

		"secrets: {A: {file: f}}":                          false,
		"secrets: {A: text}":                               false,
		"secrets: {A: {hosts: a.test, command: pass}}":     false,
		"network: {requests: {a.test: readonly}}":          false,
		"network: {requests: {a.test: {permit: [GET /]}}}": false,
		"version: 2":                                  false,
		"netwrk: {}":                                  false,
		"network: {domains: []}":                      false,
		"network: {publish: [70000]}":                 false,
		"filesystem: {denyRead: [null]}":              false,
		"commands: {default: maybe}":                  false,
		"locked: [nothing]":                           false,
		"probes: [{read: x}]":                         false,
		"probes: [{read: x, write: x, expect: deny}]": false,
	} {
		var value any
		if err := yaml.Unmarshal([]byte(policy), &value); err != nil {
			t.Fatal(err)
		}
		_, parseErr := profile.Parse("p.yaml", []byte(policy))
		if schemaErr := schema.Validate(value); (schemaErr == nil) != valid || (parseErr == nil) != valid {
			t.Errorf("%s: the schema says %v, the parser %v", policy, schemaErr, parseErr)
		}
	}
}
