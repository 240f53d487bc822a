// Package money prices tokens, bounds what a request can cost, and adds costs up. It counts in
// whole billionths, so a sum is exact however many terms it has.
package money

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/belay/belay/model"
)

// Amount is a sum of money, in billionths of the unit that prices are given in.
type Amount int64

const (
	unit = 1e9
	// ceiling is above any limit, and two amounts below it do not overflow.
	ceiling Amount = 1<<62 - 1
)

// From converts a valid price or limit. It returns zero for [model.Free].
func From(units float64) Amount { return Amount(math.Round(max(units, 0) * unit)) }

// Float returns the amount in the prices' unit.
func (a Amount) Float() float64 { return float64(a) / unit }

// Plus adds without overflowing, whatever a provider has reported.
func (a Amount) Plus(b Amount) Amount { return min(a+b, ceiling) }

// String rounds for people: to hundredths, or to three digits if that is finer.
func (a Amount) String() string {
	if a == 0 {
		return "0"
	}
	decimals := min(max(12-len(strconv.FormatInt(int64(a), 10)), 2), 9)
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(a.Float(), 'f', decimals, 64), ".")
	return whole + "." + fraction[:2] + strings.TrimRight(fraction[2:], "0")
}

// Of returns the cost of some tokens, rounded up to a billionth.
func Of(usage model.Usage, price *model.Price) Amount {
	input := max(usage.InputTokens, 0)
	cached := min(max(usage.CachedTokens, 0), input)
	written := min(max(usage.CacheWriteTokens, 0), input-cached)
	return total(
		item{input - cached - written, price.Input},
		item{cached, cmp.Or(price.Cached, price.Input)},
		item{written, cmp.Or(price.CacheWrite, price.Input)},
		item{max(usage.OutputTokens, 0), price.Output},
	)
}

// item is a number of tokens, with the price of a million.
type item struct {
	tokens int
	price  float64
}

func total(items ...item) Amount {
	const million = 1_000_000
	sum := big.NewInt(million - 1)
	for _, it := range items {
		sum.Add(sum, new(big.Int).Mul(big.NewInt(int64(it.tokens)), big.NewInt(int64(From(it.price)))))
	}
	if sum.Quo(sum, big.NewInt(million)); !sum.IsInt64() {
		return ceiling
	}
	return min(Amount(sum.Int64()), ceiling)
}
