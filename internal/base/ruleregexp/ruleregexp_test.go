package ruleregexp

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestMatchesLikeTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 5))
	draw := func(from []string, most int) (text string) {
		for range random.IntN(most) {
			text += from[random.IntN(len(from))]
		}
		return text
	}
	pieces := strings.Fields(`a b ab A é ^ $ . * + ? | ( ) (?: (?i) (?m) \b \Q \E [ab] [^a] {2} {0,2} {0} \x{fffd} \x{d800}`)
	matched := 0
	for range 30_000 {
		text := draw(pieces, 7)
		want, wantErr := regexp.Compile(text)
		got, err := new(Budget).Parse(text)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("%q: %v, want %v", text, err, wantErr)
		}
		for i := 0; err == nil && i < 4; i++ {
			line, steps := draw([]string{"a", "b", "A", "É", " ", "\n", "\xff", "("}, 6), 1<<30
			if got.Match(line, &steps) != want.MatchString(line) || steps < 0 {
				t.Fatalf("%q on %q: want %v", text, line, want.MatchString(line))
			}
			if want.MatchString(line) {
				matched++
			}
		}
	}
	if matched < 1000 {
		t.Errorf("only %d lines matched", matched)
	}
}

func TestLimits(t *testing.T) {
	accepted := func(text string) (count int) {
		for budget := new(Budget); count < 10_000; count++ {
			if _, err := budget.Parse(text); errors.Is(err, ErrTooLarge) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
		}
		return count
	}
	for text, most := range map[string]int{
		`(\pL{1,30}){1,30}7`: 30, `\pL`: 500, `(?i)[b-\x{1e942}]`: 15, "(?si:[b-\U0001e942])": 15, `(?i)[b-\x{0001e942}]`: 15, `a{1000}`: 60,
		strings.Repeat(`\pL`, 1000): 0, strings.Repeat("a", MaxLength+1): 0,
	} {
		if got := accepted(text); got > most {
			t.Errorf("%d of %.40q are accepted", got, text)
		}
	}
	for text, least := range map[string]int{
		`^git (-C \S+ )?push\b.*--force`: 10_000, `(?i)^Remove-Item\b`: 10_000, `(?s)^npm run .*$`: 10_000, `\b[0-9a-f]{40}\b`: 1000, `^echo [\pL\pN]{1,64}$`: 100, `(?i)[а-я]+`: 1000,
	} {
		if got := accepted(text); got < least {
			t.Errorf("only %d of %q are accepted", got, text)
		}
	}
}
