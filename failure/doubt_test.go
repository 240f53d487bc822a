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
		`{"success":false,"message":"card declined","amount":5,"reference":"r1"}`:        failure.Permanent,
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

func TestARefusalIsToldFromARecordOfAFailure(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		`{"success":false,"message":"Could not start the export","job":"nightly"}`,
		`{"success":false,"error":"Payment unsuccessful","amount":500,"currency":"usd"}`,
		`{"success":false,"message":"Card declined","order_id":"A1","user_id":7}`,
		`{"success":false,"error":"The upload failed","x_request_id":"8f2"}`,
		`{"success":false,"message":"The upload failed","id":"req_8f2"}`,
		`{"success":false,"message":"Invalid API key","id":"8f2"}`,
		`{"success":false,"message":"Too many requests, 100 sent","retry_at":"2026-01-01T00:00:00Z"}`,
		`{"success":false,"message":"Validation failed","fields":["email"],"data":{"hint":1}}`,
		`{"success":false,"errors":["Invalid API key"],"region":"eu"}`,
		`{"status":"error","message":"Insufficient funds","amount":5}`,
		`{"code":1010,"msg":"token invalid","a":1,"b":2,"c":3,"d":4}`,
		`{"code":200,"data":{"errcode":1002,"error":"Too many requests"}}`,
		`{"success":true,"result":{"success":false,"message":"The transfer failed"}}`,
		`{"code":0,"msg":"ok","data":{"error":"Invalid API key"}}`,
	} {
		if e := failure.Classify(failure.Response{Status: 200, Body: []byte(body)}); e == nil || e.NotRun {
			t.Errorf("%s: got %#v, want a failure with an unknown outcome", body, e)
		}
	}
	for _, body := range []string{
		`{"id":"pay_1","success":false,"message":"Card declined","amount":5}`,
		`{"payment_id":"p1","success":false,"message":"Card declined"}`,
		`{"order_id":"A1","status":"failed","success":false,"message":"Card declined"}`,
		`{"job":"nightly","success":false,"message":"Invalid API key","finished_at":"2026-01-01"}`,
		`{"job":"nightly","status":"error","message":"The export failed"}`,
		`{"name":"db","ok":false,"error":"connection refused"}`,
		`{"sync_id":"s1","success":false,"error":"timed out"}`,
		`{"ok":false,"file":"a.py","errors":[{"message":"line too long"}]}`,
		`{"success":false,"message":"2 tests failed","suite":"unit"}`,
		`{"code":200,"data":{"id":"j1","success":false,"message":"Too many requests"}}`,
		`{"code":200,"data":{"status":"failed","code":3,"error":"Too many requests"}}`,
		`{"code":200,"data":{"status":"error","error":"timed out"}}`,
		`{"code":200,"job_id":"j1","data":{"success":false,"message":"timed out"}}`,
		`{"code":200,"data":{"valid":false,"code":7,"message":"Invalid coupon"}}`,
		`{"code":200,"data":{"code":"E42","description":"Invalid API key"}}`,
	} {
		if e := failure.Classify(failure.Response{Status: 200, Body: []byte(body)}); e != nil {
			t.Errorf("%s: got %v, want a success", body, e)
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
