// Package command reaches a tool by running a program. No shell is involved.
//
// # Arguments
//
// The program reads the call's arguments from standard input, as a JSON object,
// and finds the step's key in the variable BELAY_KEY. In its argument list,
// {name} is replaced by that argument and {$key} by the key. Write {{name}} for
// a literal {name}; all other braces stand for themselves.
//
// The variables BELAY_RUN, BELAY_SESSION, BELAY_SCOPE and BELAY_METADATA, which is
// a JSON object, describe the run. In an undo, or with [Config.AllPlaceholders], so
// do {$run}, {$session}, {$scope} and {$metadata.KEY}, in the list and in
// [Config.Env]. In an undo, {$result} is the result that is taken back, and
// {$result.a.b} a part of it. A call is rejected unsent if such a value is missing,
// empty or masked. Write {$$run} there for a literal {$run}. Code that the list
// gives to php -r, perl -e or pwsh -c keeps them as they are written.
//
// A value stays within its own element of the list. A call is rejected unsent if
// it lacks an argument that the list names, or if a value would start an element
// with "-". To allow such values, write --amount={amount}, or put "--" before
// them. The program's name takes no placeholders, nor does the script of a
// shell's -c: pass values after the script and read them as "$1".
//
// Only a route that names {$key}, in its list or its environment, can serve a
// keyed tool. BELAY_KEY alone is no sign that the program uses it.
//
// # Results
//
// With exit code 0, standard output is the result, up to 16 MiB; a program that
// writes more is killed. Any other exit is a failure, which [failure.FromText]
// classifies from standard error, or from standard output if that is empty. Its
// outcome is unknown unless [Config.NotRun] lists the code. A program that
// cannot be started has not run.
//
// # Signals
//
// The program has its own process group, so Ctrl-C at a terminal does not stop a
// write halfway. When the call's context ends, the whole group is killed; on
// Windows, the program alone.
package command
