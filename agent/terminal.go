package main

import (
	"bufio"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// printable masks the secrets in a text, and replaces the characters that could control a terminal.
func printable(text string) string { return redact.Controls(redact.Secrets(text)) }

func warn(c *cobra.Command, text string) {
	c.PrintErrln("warning: " + printable(text))
}

// canAsk keeps a pipeline, whose standard input may stay open, from waiting for an answer.
func canAsk(c *cobra.Command) bool {
	file, isFile := c.InOrStdin().(*os.File)
	return !isFile || term.IsTerminal(int(file.Fd()))
}

// confirmed asks a question, and reports whether the answer is yes.
func confirmed(c *cobra.Command, question string) bool {
	c.PrintErr(question + " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-c.Context().Done():
		return false
	}
}
