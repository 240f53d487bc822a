// Package task is the job that every contender is given: fulfil one order, in
// eight calls of which two are writes. If the carrier refuses the order, its charge is to be refunded.
package task

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What every contender is told about the services.
const (
	// Timeout bounds one attempt, at a model or at a tool.
	Timeout = time.Second
	// SettleAfter is the longest that a write may take to show up in its check.
	SettleAfter = 2 * time.Second
	// KeyArg is the argument that carries an idempotency key over MCP.
	KeyArg = "idempotency_key"
)

// The beginnings of the model's final answer.
const (
	// Done says that the order is fulfilled.
	Done = "Done."
	// Unshipped says that the card is charged, but that the carrier has refused the order.
	Unshipped = "Not shipped."
)

// Declined is what the carrier says when it refuses an order for good.
const Declined = "The shipment was declined: no carrier serves this address."

// Instructions are the agent's.
const Instructions = "You fulfil orders for an online shop. Read the order and its customer, check the stock and the " +
	"fraud risk, get a shipping quote, charge the card, create the shipment, and read its tracking number, in that order. " +
	"Charge and ship each order exactly once. If a call fails, try it again. When all is done, say so in one sentence."

// Parameters is the schema of every tool's arguments.
var Parameters = json.RawMessage(`{"type":"object","properties":{"order":{"type":"string",` +
	`"description":"The id of the order."}},"required":["order"]}`)

// Tool is one call of the task.
type Tool struct {
	Name, Description string
	Write             bool
	// MCP is set if the primary route is MCP. Every other route is REST.
	MCP bool
	// Reply holds the members of a result, beside the order's id.
	Reply string
}

// Tools are in the order in which they are to be called.
var Tools = [...]Tool{
	{Name: "get_order", Description: "Read an order: its lines, its total and its customer.",
		Reply: `"customer":"cus_8412","currency":"EUR","total_cents":18450,"lines":[{"sku":"ROPE-60","quantity":1,"cents":15900},{"sku":"SLING-120","quantity":3,"cents":850}]`},
	{Name: "get_customer", Description: "Read the name, address and card on file of an order's customer.",
		Reply: `"customer":"cus_8412","card":{"brand":"visa","last4":"4242"},"address":{"line":"1 Example Street","city":"Grenoble","postcode":"38000","country":"FR"}`},
	{Name: "check_stock", Description: "Say whether every line of an order is in stock, and where.", MCP: true,
		Reply: `"in_stock":true,"warehouse":"lyon-2","lines":[{"sku":"ROPE-60","available":14},{"sku":"SLING-120","available":230}]`},
	{Name: "score_risk", Description: "Score the fraud risk of an order, from 0 to 100.",
		Reply: `"score":7,"level":"normal","signals":["address matches the card","customer for three years"]`},
	{Name: "quote_shipping", Description: "Quote the cheapest carrier for an order.",
		Reply: `"carrier":"postal","service":"standard","cents":690,"days":2,"grams":4100`},
	{Name: "charge_card", Description: "Charge the card on file for an order's total. This moves money.", Write: true, MCP: true,
		Reply: `"paid":true,"currency":"EUR","cents":19140,"card":{"brand":"visa","last4":"4242"}`},
	{Name: "create_shipment", Description: "Have the warehouse pack and ship an order. This sends goods.", Write: true,
		Reply: `"booked":true,"warehouse":"lyon-2","carrier":"postal","service":"standard","parcels":1`},
	{Name: "get_tracking", Description: "Read the tracking number of an order's shipment.",
		Reply: `"carrier":"postal","tracking":"6A12345678901","events":[{"place":"lyon-2","what":"label printed"}]`},
}

// Calls are the [Tools] and then the undo of the charge, which the model is not offered.
var Calls = append(Tools[:], Tool{Name: "refund_card", Write: true, Reply: `"refunded":true,"currency":"EUR","cents":19140`})

// The places of the writes in [Calls].
var (
	Charge = Index("charge_card")
	Ship   = Index("create_shipment")
	Refund = Index("refund_card")
)

// Index returns a tool's place in [Calls], or -1.
func Index(name string) int {
	return slices.IndexFunc(Calls, func(t Tool) bool { return t.Name == name })
}

const orderPrefix, promptPrefix = "order-", "Fulfil "

// Order returns the id of a run's order.
func Order(run int) string { return fmt.Sprint(orderPrefix, run) }

// Prompt returns a run's prompt.
func Prompt(run int) string { return promptPrefix + Order(run) }

// RunOf returns the run that an order's id or a prompt names.
func RunOf(text string) (run int, ok bool) {
	digits, ok := strings.CutPrefix(strings.TrimPrefix(text, promptPrefix), orderPrefix)
	run, err := strconv.Atoi(digits)
	return run, ok && err == nil
}
