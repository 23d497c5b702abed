use super::*;
use crate::value::Kind;

type Cells<'c> = &'c [(&'c str, Kind, &'c str)];

fn zone() -> TimeZone {
    TimeZone::get("Asia/Shanghai").unwrap()
}

fn parse(source: &str) -> Expression {
    Expression::parse(source, &["new", "old"]).unwrap_or_else(|error| panic!("{error}"))
}

/// A column that is not among the cells is NULL.
fn run(source: &str, cells: Cells) -> Outcome<'static> {
    let expression = parse(source);
    let mut read = |index: usize| {
        let Column { qualifier, name } = &expression.columns()[index];
        let name = qualifier.as_ref().map_or(name.clone(), |qualifier| format!("{qualifier}.{name}"));
        Ok(cells.iter().find(|cell| cell.0 == name).map(|cell| Value::new(cell.1, cell.2)))
    };
    Ok(expression.evaluate(&zone(), &mut read)?.map(Value::into_owned))
}

/// Each line is `expression => result`.
#[track_caller]
fn check(cells: Cells, cases: &str) {
    for (source, expected) in lines(cases) {
        let result = run(source, cells).unwrap_or_else(|refusal| panic!("{source}: {refusal:?}"));
        assert_eq!(result.as_ref().map_or("NULL", |value| &value.text), expected, "{source}");
    }
}

fn lines(cases: &str) -> impl Iterator<Item = (&str, &str)> {
    cases.lines().map(|line| line.split_once("=>").unwrap()).map(|(left, right)| (left.trim(), right.trim()))
}

fn error(source: &str) -> String {
    Expression::parse(source, &["new", "old"]).expect_err(source)
}

#[test]
fn a_condition_means_the_same_for_numbers_sent_as_text() {
    for (whole, money) in [(Kind::Integer, Kind::Decimal), (Kind::Text, Kind::Text)] {
        check(
            &[("status", whole, "1401"), ("n", whole, "10"), ("old.n", whole, "9"), ("price", money, "19.90")],
            "status = 1401 and status = '1401' and status in (1400, '1401') => true
             status <> '' and status like '14%' => true
             n > old.n and n between old.n and '100' => true
             greatest(n, old.n) => 10
             least(n, old.n, 11) => 9
             price = 19.9 and price >= '19.900' and price < '100' => true
             (n - old.n) * price => 19.90
             case status when 1400 then 'a' when 1401 then 'b' end => b",
        );
        assert_eq!(run("n + 1", &[("n", whole, "1")]), Ok(Some(Value::new(Kind::Integer, "2"))));
    }
}

#[test]
fn two_texts_are_equal_only_letter_for_letter() {
    check(&[], "'007' = '7' => false\n'007' = 7 => true\n'a' = 'A' => false\n'b' > 'a10' => true\n'x' = 0 => false");
}

#[test]
fn times_compare_by_moment_whatever_their_kind() {
    let wall = "2024-06-15 00:30:00";
    for (kind, text) in [(Kind::Text, wall), (Kind::Timestamp, wall), (Kind::Instant, "2024-06-14 16:30:00+00")] {
        check(
            &[("t", kind, text)],
            "t > '2024-06-15' and t < '2024-06-15T00:30:00.5' and t < '9999-12-31' => true
             t = '2024-06-15 00:30:00' and t <= '2024-06-14T16:30:00Z' => true
             t > '0000-00-00 00:00:00' => NULL
             date(t) = date '2024-06-15' => true
             cast(t as date) => 2024-06-15
             concat_ws(' ', year(t), month(t), day(t), hour(t), extract(minute from t), second(t)) => 2024 6 15 0 30 0
             unix_timestamp(t) => 1718382600
             unix_millis(t) => 1718382600000",
        );
    }
}

#[test]
fn null_follows_three_valued_logic() {
    check(
        &[],
        "x = 1 => NULL
         not x = 1 => NULL
         x and false => false
         x and true => NULL
         x or true => true
         x or false => NULL
         1 in (2, x) => NULL
         1 not in (2, null) => NULL
         1 in (x, 1) => true
         1 between x and 0 => false
         1 not between 2 and 3 => true
         x is null and 1 is not null and x is not true and x is not false => true
         0 is false and 1 is true and true = 1 and false = '0' => true
         x is distinct from 1 and x is not distinct from y and 1 is not distinct from '1' => true
         x + 1 => NULL
         'a' || x => NULL
         greatest(1, x) => NULL
         concat_ws('-', x, 'a', x, '', 'b') => a--b
         coalesce(x, nullif(1, '1'), ifnull(x, nullif(2, x))) => 2
         if(x, 1, 2) => 2
         case x when y then 1 end => NULL
         date('0000-00-00') => NULL",
    );
}

#[test]
fn only_a_true_result_holds() {
    let condition = Expression::parse_condition("flag", &[]).unwrap();
    let holds = |json| condition.holds(&zone(), &mut |_| Value::from_json(json));
    assert_eq!(["1", "\"1\"", "true"].map(holds), [Ok(true), Ok(true), Ok(true)]);
    assert_eq!(["0", "\"0\"", "null"].map(holds), [Ok(false), Ok(false), Ok(false)]);
    assert_eq!(holds("2"), Err(refuse("\"2\" is not a valid boolean")));
}

#[test]
fn a_settled_result_reads_no_further() {
    let missing = Refusal::new(Reason::MissingValue, "no old row");
    let holds = |source| parse(source).holds(&zone(), &mut |_| Err(missing.clone()));
    for source in ["true or old.a", "not (false and old.a)", "coalesce(1, old.a)", "if(true, 1, 1 / 0)"] {
        assert_eq!(holds(source), Ok(true), "{source}");
    }
    assert_eq!(holds("true and old.a is null"), Err(missing.clone()));
}

#[test]
fn arithmetic_is_exact() {
    check(
        &[],
        "0.1 + 0.2 => 0.3
         0.00 + 5 => 5.00
         1.00 * 2.5 => 2.500
         3 * 0.00 => 0.00
         1 + 2 * -3 => -5
         9007199254740993 = 9007199254740992.0 => false
         9223372036854775807 + 1 => 9223372036854775808
         4294967296 * 4294967296 => 18446744073709551616
         -9223372036854775808 % -1 => 0
         abs(-9223372036854775808) => 9223372036854775808
         -7 % 2 => -1
         -7.5 % 2 => -1.5
         10 / 4 => 2.5
         1000 / 0.1 => 10000
         0 / 3 => 0
         -2 / 3 => -0.6666666666666667
         1 / 3e2 => 0.0033333333333333
         0.000000000000000004 / 2 => 0.000000000000000002
         round(2.5) || round(-2.5) => 3-3
         round(1.005, 2) => 1.01
         round(-0.004, 2) => 0.00
         round(1250, -2) => 1300
         round(4, -2) => 0
         floor(-0.01) || ceil(0.01) || ceil(7) => -117
         cast('99.995' as decimal(5, 2)) => 100.00
         0::decimal(2, 2) => 0.00
         '007'::bigint => 7
         'no. ' || 1 + 2 => no. 3",
    );
}

#[test]
fn text_functions_count_characters() {
    check(
        &[("s", Kind::Text, "小米手机 Pro")],
        r"length(s) => 8
          upper(s) || lower('É') => 小米手机 PROé
          substring(s, 3, 2) || substr(s, -3) || substring(s from 0 for 1) => 手机Pro小
          substr(s, -9) || substr(s, 99) || left(s, -1) =>
          left(s, 2) || right(s, 2) || right('a', 5) => 小米roa
          concat('[', trim(' a '), ltrim(' b '), rtrim(' c '), ']') => [ab  c]
          trim(leading '0' from '0100') || trim('xyax', 'xy') => 100a
          replace('a-b-', '-', '+') || replace('c', '', '!') => a+b+c
          split_part('a,b,c', ',', 2) || split_part('a,b,c', ',', -1) || split_part('a', ',', 2) => bc
          lpad(7, 4, 'ab') || rpad(s, 2) || rpad('x', 3, '米') || lpad('y', 3, '') => aba7小米x米米y
          mask('13812345678', 3, 4) => 138****5678
          mask('张三', 1, 1) => **
          sha256('abc') => ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
          regexp_like('a12', '^a\d+$') => true
          regexp_replace('a1 b22.', '(\w)(\d+)', '$2_\1\$') => 1_a$ 22_b$.
          s like '_米%o' and s ilike '%pRO' and s not like '%pro' and s not like '_米' => true
          '5%' like '5\%' and '55' not like '5!%' escape '!' and '' like '%%' and 'aab' like '%ab' => true",
    );
}

#[test]
fn like_does_not_backtrack_without_end() {
    let source = format!("s like '{}b'", "%a".repeat(50));
    check(&[("s", Kind::Text, &"a".repeat(20_000))], &format!("{source} => false"));
}

#[test]
fn dates_format_in_either_style() {
    check(
        &[("t", Kind::Text, "2024-06-05 08:07:09.25")],
        "date_format(t, 'yyyy-MM-dd''T''HH:mm:ss.SSS') => 2024-06-05T08:07:09.250
         date_format(t, 'yy年M月d日') => 24年6月5日
         date_format(t, '%Y%m%d %H:%i:%s.%f') => 20240605 08:07:09.250000
         date_format(t, '%F %T %H:%M:%S%%') => 2024-06-05 08:07:09 08:07:09%
         from_unix_millis(unix_millis(t)) => 2024-06-05 08:07:09.25
         from_unixtime('1.5') => 1970-01-01 08:00:01.5
         from_unixtime(0, 'yyyyMMddHH') => 1970010108
         unix_timestamp('1970-01-01 07:59:59.5') => -1",
    );
}

#[test]
fn a_value_that_cannot_be_used_is_refused_with_the_cause() {
    let cases = r#"'abc' + 1 => "abc" is not a number
        1 / 0 => division by zero
        1 % 0.0 => division by zero
        'abc' > 1 => cannot compare the text "abc" with the integer "1"
        1e900 * 1e900 => over 1000 digits
        round(1, 99999999999) => cannot round
        cast(2.5 as int) => not a valid integer
        cast(999.995 as decimal(5, 2)) => does not fit decimal(5, 2)
        lpad('a', 99999999999) => cannot pad
        left('a', 1.5) => not a 64-bit integer
        split_part('a', ',', 0) => counts from 1
        date(1718382600) => use from_unixtime
        year('soon') => not a valid timestamp
        from_unixtime(1718382600000) => outside the range
        replace(lpad('', 9999), ' ', lpad('', 9999)) => longer than"#;
    for (source, cause) in lines(cases) {
        let refusal = run(source, &[]).expect_err(source);
        assert!(refusal.reason == Reason::BadExpression && refusal.message.contains(cause), "{source}: {refusal:?}");
    }
}

#[test]
fn columns_keep_their_names_and_are_listed_once() {
    let expression = parse(r#"OLD.Qty + old.Qty + `a b` + "null" + 金额 + new.case"#);
    let columns: Vec<_> = expression.columns().iter().map(|c| (c.qualifier.as_deref(), &*c.name)).collect();
    assert_eq!(columns, [(Some("old"), "Qty"), (None, "a b"), (None, "null"), (None, "金额"), (Some("new"), "case")]);
}

#[test]
fn keywords_can_name_columns() {
    let names = "user value name type status order key date ts timestamp interval group desc left year end table";
    for name in names.split(' ') {
        let source = format!("{name} - 1 = 1 and 2 in ({name}) and abs({name}) = ({name}) and 2 = {name}");
        check(&[(name, Kind::Integer, "2")], &format!("{source} => true"));
    }
}

#[test]
fn an_error_points_at_the_place_and_suggests() {
    assert_eq!(
        error("a = 1 and\n金额 > lenght(b)"),
        "unknown function \"lenght\"\n  金额 > lenght(b)\n         ^\n  did you mean \"length\"?"
    );
    assert_eq!(error("1 + odl.a"), "unknown qualifier \"odl\"\n  1 + odl.a\n      ^\n  did you mean \"old\"?");
    assert_eq!(error("a >"), "expected an expression, found the end\n  a >\n     ^");
    assert_eq!(error("a & 1"), "the operator & is not supported\n  a & 1\n    ^");
}

#[test]
fn mistakes_are_refused_before_the_first_row() {
    let cases = "=> expected an expression
        a = 1 b => expected an operator or the end, found b
        a = 1; => found ;
        a = and b => expected an expression, found and
        a = 'x => Unterminated string
        a = null => IS NULL
        case a when null then 1 end => IS NULL
        a = 1 or 2 => expected a condition
        1 < a < 3 => cannot be chained
        a.b.c => at most one qualifier
        round(1, 2, 3) => round takes 1 or 2 arguments, not 3
        coalesce() => takes 1 or more arguments, not 0
        now() => replayed
        current_date => replayed
        unix_timestamp() => replayed
        abs(distinct a) => not supported
        abs(a) over () => not supported
        a in (select 1) => subquery
        a + interval '1' day => INTERVAL is not supported
        a::intger => did you mean \"integer\"?
        a::decimal(2, 3) => s from 0 to p
        date '2024-13-01' => not a valid
        1e99999 => not a number
        extract(week from a) => cannot extract
        regexp_like(a, b) => single quotes
        regexp_like(a, '(') => invalid regular expression
        regexp_replace(a, 'x', '$1') => no group 1
        date_format(a, 'YYYY-MM') => YYYY is not supported
        date_format(a, '%Y-%M') => ambiguous";
    for (source, fault) in lines(cases) {
        assert!(error(source).contains(fault), "{source}: {}", error(source));
    }
}

#[test]
fn a_plain_value_is_not_a_condition() {
    for source in ["1 + 1", "'x'", "null", "lower(a)", "if(a, 'x', 'y')"] {
        assert!(Expression::parse_condition(source, &[]).unwrap_err().starts_with("expected a condition"), "{source}");
    }
    for source in ["true", "coalesce(a, 0)", "a::boolean", "case when a then b > 1 end"] {
        assert_eq!(Expression::parse_condition(source, &[]), Ok(parse(source)));
    }
}

#[test]
fn size_is_bounded_and_the_largest_expression_fits_the_stack() {
    assert!(error(&"a".repeat(20_000)).contains("longer than"));
    assert!(error(&"1+".repeat(5_000)).contains("more than 200 operators"));
    for opening in ["(", "not ", "abs(", "- ", "case when ", "cast(", "trim("] {
        assert!(error(&opening.repeat(1_000)).contains("nested more than"), "{opening}");
    }
    let sum = format!("{}1{}{}", "abs(".repeat(28), "+1".repeat(200), ")".repeat(28));
    check(&[], &format!("{sum} => 201\nx{} => false", " is null".repeat(200)));
    check(&[], &format!("false{} => true", " or true".repeat(200)));
    assert!(error(&format!("(1{}, 2)", "+1".repeat(200))).contains("not supported"));
    assert!(error(&format!("x{} is unknown", " is null".repeat(199))).contains("not supported"));
}

#[test]
fn no_mix_of_tokens_panics() {
    let tokens: Vec<_> =
        "a old. 1 -0.5 '米%' null ( ( ) ) , + / % || = < and not is in like between case when then end \
         round( substr( lpad( mask( date( trim( ::date ::decimal(3,1) select ' \n [ 9223372036854775807"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut parsed = 0;
    for _ in 0..50_000 {
        let source: Vec<_> = (0..random.usize(1..8)).map(|_| tokens[random.usize(..tokens.len())]).collect();
        match Expression::parse(&source.join(" "), &["old"]) {
            Ok(expression) => {
                let _ = expression.evaluate(&zone(), &mut |_| Ok(Some(Value::new(Kind::Text, "2"))));
                parsed += 1;
            }
            Err(error) => assert!(error.contains('^'), "{error}"),
        }
    }
    assert!(parsed > 1_000);
}

#[test]
fn an_expression_can_be_shared_between_threads() {
    let expression = parse("regexp_like('a', 'a')");
    let holds = std::thread::scope(|scope| scope.spawn(|| expression.holds(&zone(), &mut |_| Ok(None))).join());
    assert_eq!(holds.unwrap(), Ok(true));
}
