package failure

import "strings"

// glosses put common messages of other languages into words that the rules know. The patterns are for
// folded text in Chinese, Japanese, Korean, Russian, Spanish, Portuguese, French and German.
var glosses = []struct {
	english string
	matches func(string) bool
}{
	{"insufficient balance", matcher(`(余额|餘額|额度|額度|配额|积分|残高)[^;]{0,4}(不足|用完|用尽|耗尽|超限)|欠费|请充值|잔액이? 부족|недостаточно средств на (балансе|сч[её]те api)|` +
		`cr[eé]ditos? insuficientes?|crédits? insuffisants?`)},
	{"daily limit exceeded", matcher(`(每日|当日|今日|当天|每天|单日|本月)[^;]{0,12}(上限|超限|超过|用完)|(超过|超出|达到)[^;]{0,4}(每日|当日|今日|当天|单日)|(дневной|суточный) лимит|` +
		`l[ií]mite di[aá]rio|(requisições|consultas|solicitudes|peticiones) por d[ií]a|limite (quotidienne|journalière)|tageslimit`)},
	{"too many requests", matcher(`频繁|頻繁|限流|流控|(频率|频次|并发|速率)[^;]{0,6}(过高|过快|超|限制|上限)|请求(过多|太快|过快)|リクエストが多すぎ|요청이 너무 많|слишком (много запросов|част)|превышен лимит запросов|` +
		`demasiadas (solicitudes|peticiones)|muitas (requisições|solicitações)|l[ií]mite de (consultas?|requisições|solicitudes|peticiones) (excedido|atingido|alcanzado)|trop de requêtes|zu viele anfragen`)},
	{"invalid api key", matcher(`(令牌|密钥|秘钥|凭证|签名|token|key) ?(已|验证|校验)?(无效|错误|过期|失效|失败|不正确|不匹配|不存在)|(无效|错误)的? ?(令牌|密钥|token|api)|未登录|未授权|(认证|鉴权|身份验证)失败|登录[^;]{0,3}(过期|失效)|認証に失敗|인증에? 실패|` +
		`(неверный|недействительный) (токен|ключ|api)|не авторизован|(token|chave|clave)( \pL+){0,2} (inv[aá]lid|expirad)[oa]|n[aã]?o autorizado|(jeton|clé)( api)? (invalide|expiré)|ungültige[rs] (token|api)`)},
	{"permission denied", matcher(`(没有|无|無)(访问)?(权限|權限)|权限不足|権限がありません|권한이 없|доступ запрещ|acc?ess?o (de)?negado|accès refusé|zugriff verweigert`)},
	{"sensitive content", matcher(`敏感(内容|词|信息)|内容(违规|不合规)|违规内容`)},
	{"try again later", matcher(`繁忙|稍[后候後](再|重)[试試]|(系统|服务器?|内部)(异常|错误)|维护中|负载已饱和|メンテナンス中|しばらくしてから|잠시 후 다시|временно недоступ|(повторите|попробуйте)( \pL+){0,2} позже|` +
		`(tente|int[eé]nt\pL+)( \pL+){0,2} m[aá]i?s tarde|temporariamente indisponível|réessaye[rz] plus tard|temporairement indisponible|später erneut`)},
	{"invalid argument", matcher(`参数[^;]{0,8}(错误|无效|非法|有误|不正确|不合法|缺失)|缺少[^;]{0,6}参数|不能为空|パラメータが不正|(неверный|некорректный) параметр|par[aâá]metros? inv[aá]lid|paramètres? invalide|ungültiger parameter`)},
	{"not found", matcher(`不存在|未找到|見つかりません|не найден|n[aã]?o encontrad[oa]|introuvable|nicht gefunden`)},
	{"timed out", matcher(`超时|逾時|タイムアウト|тайм ?аут|zeitüberschreitung`)},
	{"partial success", matcher(`部分(成功|失败)|частично|parcialmente|partiellement|teilweise`)},
	{"something went wrong", matcher(`失败|未知错误|失敗|실패|ошибка|\b(erro|falha|erreur|échec|fehler|fehlgeschlagen)\b`)},
}

// doneAbroad is a message of success in one of those languages.
var doneAbroad = matcher(`(^|[^不未])成功|성공|(^| )успешно|com sucesso|con éxito|avec succès|erfolgreich`)

// withGlosses adds to folded words what they say in English.
func withGlosses(words string) string {
	var english strings.Builder
	for _, gloss := range glosses {
		if gloss.matches(words) {
			english.WriteString(gloss.english + " ; ")
		}
	}
	return words + english.String()
}
