package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (a *app) lessonsCommand() *cobra.Command {
	var agent string
	list := func(cmd *cobra.Command, _ []string) error {
		return a.withStore(cmd.Context(), func(e *engine) error {
			lessons, err := e.Lessons(cmd.Context(), agent)
			if err != nil {
				return err
			}
			return printList(a, e, "lessons", lessons, []string{"ID", "AGENT", "TOOL", "ERROR", "CHANGE"}, func(l belay.Lesson) []string {
				return []string{l.ID, l.Agent, l.Tool, shorten(l.Error, 60), l.Change}
			})
		})
	}
	cmd := &cobra.Command{Use: "lessons", Short: "List or delete what agents have learnt from corrections", Args: cobra.NoArgs, RunE: list}
	listing := &cobra.Command{Use: "list", Short: "List lessons", Args: operands(), RunE: list}
	for _, c := range []*cobra.Command{cmd, listing} {
		c.Flags().StringVar(&agent, "agent", "", "list only the lessons of the agent `NAME`")
	}
	cmd.AddCommand(listing, &cobra.Command{
		Use:   "delete ID...",
		Short: "Delete lessons",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return a.withStore(cmd.Context(), func(e *engine) error {
				for _, id := range ids {
					if err := e.DeleteLesson(cmd.Context(), id); err != nil {
						return err
					}
					a.err.printf("Lesson %s is deleted.\n", oneLine(id))
				}
				return nil
			})
		},
	})
	return cmd
}
