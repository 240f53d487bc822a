package failure_test

import (
	"testing"

	"github.com/belay/belay/failure"
)

func TestAMessageDecidesWhereTheShapeDoesNot(t *testing.T) {
	t.Parallel()
	const doubtful = failure.Class("doubtful")
	for body, want := range map[string]failure.Class{
		`{"success":false,"message":"Invalid API key","region":"eu","limits":{"day":5}}`: failure.Auth,
		`{"success":false,"msg":"the upload failed","node":7}`:                           failure.Permanent,
		`{"code":-101,"message":"账号未登录","ttl":1}`:                                        failure.Auth,
		`{"ret":1,"msg":"参数错误"}`:                                                         failure.InvalidRequest,
		`{"Information":"You have reached the daily limit of your plan."}`:               failure.Quota,
		`{"ok":false,"message":"Слишком много запросов","dc":2}`:                         failure.RateLimited,
		`{"id":"job-1","success":false,"error":"rate limit exceeded"}`:                   doubtful,
		`{"success":false,"message":"card declined","amount":5,"reference":"r1"}`:        doubtful,
		`{"code":7,"msg":"the frobnicator sulks"}`:                                       doubtful,
		`Too many requests`:                                            doubtful,
		`{"code":1,"msg":"操作成功"}`:                                      failure.OK,
		`{"code":1000,"msg":"success","data":null}`:                    failure.OK,
		`{"message":"API key revoked"}`:                                failure.OK,
		`{"message":"Rate limit set to 5 per minute"}`:                 failure.OK,
		`{"status":"0","message":"No transactions found","result":[]}`: failure.OK,
	} {
		r := failure.Response{Status: 200, Body: []byte(body)}
		got := failure.OK
		if e := failure.Classify(r); e != nil {
			if got = e.Class; e.NotRun {
				t.Errorf("%s is taken for proof that the call did not run", body)
			}
		} else if failure.Doubtful(r) {
			got = doubtful
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestALimitOrAnOutageMayComeWithAnyStatus(t *testing.T) {
	t.Parallel()
	for message, want := range map[string]failure.Class{
		"The service is under maintenance": failure.Transient,
		"Concurrency limit reached":        failure.RateLimited,
		"Demasiadas solicitudes":           failure.RateLimited,
		"用户额度不足":                           failure.Quota,
	} {
		for _, status := range []int{400, 403} {
			if got := failure.Classify(failure.Response{Status: status, Body: []byte(message)}); got.Class != want {
				t.Errorf("%d %s: got %s, want %s", status, message, got.Class, want)
			}
		}
	}
}
