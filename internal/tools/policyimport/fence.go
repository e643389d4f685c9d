package policyimport

import (
	"embed"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// fenceTemplates holds what fence's built-in templates restrict, and whether they
// make the workspace writable. "grants" marks those that also open hosts and
// directories for whole agents, which a policy for commands does not need.
//
//go:embed fence/*.json
var fenceTemplates embed.FS

// fenceDefaults are the commands that fence denies unless useDefaults is off.
var fenceDefaults = []string{
	"chroot", "dd if=", "docker run --privileged", "docker run -v /:/", "fdisk", "halt", "init 0", "init 6", "insmod", "kexec",
	"mkfs", "mkfs.btrfs", "mkfs.ext2", "mkfs.ext3", "mkfs.ext4", "mkfs.ntfs", "mkfs.vfat", "mkfs.xfs", "modprobe", "nsenter",
	"parted", "poweroff", "reboot", "rmmod", "shutdown", "systemctl halt", "systemctl poweroff", "systemctl reboot", "unshare",
}

func (im *importer) fence() {
	im.followExtends()
	im.srtCore()
	for _, entry := range im.list("network.allowLocalOutboundPorts") {
		im.add(entry, profile.KeyAllowPorts, entry.String(), "")
	}
	var denied []string
	for _, entry := range im.list("command.deny") {
		denied = append(denied, entry.String())
		im.add(entry, profile.KeyCommandBlock, command.PrefixPattern(entry.String()), "")
	}
	if on, from, _ := im.flag("command.useDefaults", true); on {
		denied = append(denied, fenceDefaults...)
		for _, words := range fenceDefaults {
			im.add(from, profile.KeyCommandBlock, command.PrefixPattern(words), "fence's default")
		}
	}
	overridesDeny := overlapTest(denied)
	for _, entry := range im.list("command.allow") {
		if overridesDeny(entry.String()) {
			im.skip(entry, entry.String(), "in fence it overrides a deny, and in sbx a block always wins; block narrower commands instead")
		} else {
			im.add(entry, profile.KeyCommandAllow, command.PrefixPattern(entry.String()), "")
		}
	}
	im.noteRest("")
}

// followExtends lays the settings over those that they extend.
func (im *importer) followExtends() {
	const maxChain = 10
	dir := filepath.Dir(im.Path)
	var first value
	for depth := 0; im.err == nil; depth++ {
		from, ok := im.take("extends")
		if depth == 0 {
			first = from
		}
		name, isText := from.text()
		switch {
		case !ok || isText && name == "":
			if grants, ok := im.take("grants"); ok {
				im.note(first, "the hosts and the agents' directories that fence's template %s opens were not imported; \"sbx init\" or \"sbx learn\" finds those that commands need", grants)
			}
			return
		case !isText:
			im.wrongType(from, "the name of a template or a file")
		case depth == maxChain:
			im.fail(from, fmt.Errorf("more than %d files extend each other, or they form a circle; shorten the chain", maxChain))
		case name == "@base":
			if path := im.fenceUserFile(); path != "" {
				im.inheritFile(from, path)
				dir = filepath.Dir(path)
			}
		case strings.ContainsAny(name, `/\`) || name[0] == '.':
			if !filepath.IsAbs(name) {
				name = filepath.Join(dir, name)
			}
			im.inheritFile(from, name)
			dir = filepath.Dir(name)
		default:
			name = strings.TrimSuffix(name, ".json")
			if content, err := fenceTemplates.ReadFile("fence/" + name + ".json"); err == nil {
				im.inherit(from, source{name: "fence's template " + name}, content)
			} else {
				im.lose(from, "not imported: sbx does not know this template, so its rules are missing; import the output of \"fence config show\" instead", name)
			}
		}
	}
}

func (im *importer) fenceUserFile() string {
	for _, name := range []string{".config/fence/fence.jsonc", ".config/fence/fence.json", "Library/Application Support/fence/fence.json", ".fence.json"} {
		if path := filepath.Join(im.Home, name); safefile.Exists(path) {
			return path
		}
	}
	return ""
}

// inheritFile is inherit for a file that the settings name.
func (im *importer) inheritFile(from value, path string) {
	files := im.Files
	if files == nil {
		files = safefile.NewResolver("", im.Workspace)
	}
	content, err := files.Read(path, MaxFileSize)
	if err != nil {
		im.fail(from, fmt.Errorf("%w; its denies would be lost, so repair or remove the setting", err))
		return
	}
	im.inherit(from, source{name: filepath.Base(path), hasLines: true}, content)
}

// inherit adds other settings below the present ones: lists add up, a switch is on
// if either has it on, and otherwise the present value wins.
func (im *importer) inherit(from value, file source, content []byte) {
	// A repository chooses the file, so nothing of one that is not settings may be quoted.
	parent, err := parseSettings(file, content)
	if err != nil || parent.isTOML || len(parent.byKey) > 0 && !parent.hasAny("extends", "network", "filesystem.", "command.", "ssh.", "allowPty", "type", "additional", "$schema") {
		im.fail(from, errors.New(file.name+" does not hold such settings in valid JSON; import it alone to see why"))
		return
	}
	for key, inherited := range parent.byKey {
		own, isSet := im.byKey[key]
		on, _ := inherited.boolean()
		switch {
		case !isSet || own.isNull(), on && key != "command.useDefaults":
			im.byKey[key] = inherited
		case inherited.json.Value.Kind() == '[':
			own.inherited = append(inherited.elements(), own.inherited...)
			im.byKey[key] = own
		}
	}
}
