//! Parses one SQL expression of bounded size, in a dialect where nearly any word can name a column.

use std::cell::Cell;

use sqlparser::ast::{CastKind, Expr, ObjectName};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};

use super::fault::Fault;

const MAX_BYTES: usize = 16 * 1024;
pub const MAX_NESTING: usize = 32;
/// `a + b + c` deepens the tree without nesting, and the tree is walked by recursion.
const MAX_OPERATORS: usize = 200;

pub fn parse(source: &str) -> Result<Expr, Fault> {
    if source.len() > MAX_BYTES {
        return Err(Fault::at(Location::new(1, 1), format!("the expression is longer than {MAX_BYTES} bytes")));
    }
    let dialect = RuleDialect::default();
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_NESTING).try_with_sql(source)?;
    let syntax = parser.parse_expr()?;
    let next = parser.peek_token();
    if next.token != Token::EOF {
        return Err(Fault::at(next.span.start, format!("expected an operator or the end, found {}", next.token)));
    }
    Ok(syntax)
}

#[derive(Debug, Default)]
struct RuleDialect {
    operators: Cell<usize>,
}

impl Dialect for RuleDialect {
    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_' || letter == '$'
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '"' || letter == '`'
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    /// `'no. ' || n + 1` adds first, as in PostgreSQL.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    /// Settles what a word means from the token after it. Left alone, the parser would try each of its hundreds of
    /// keywords first, and take `interval - 1` for an interval.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        use Keyword::*;
        let [Token::Word(word), next] = parser.peek_tokens() else { return None };
        let parse: fn(&mut Parser) -> Result<Expr, ParserError> = match (word.keyword, next) {
            (TRUE | FALSE | NULL, _) | (DATE | TIMESTAMP | INTERVAL, Token::SingleQuotedString(_)) => return None,
            (AND | OR | WHEN | THEN | ELSE | SELECT, _) => {
                |parser| parser.expected("an expression", parser.peek_token())
            }
            (NOT, _) => |parser| after_word(parser).parse_not(),
            (CASE, _) => |parser| after_word(parser).parse_case_expr(),
            (CAST, Token::LParen) => |parser| after_word(parser).parse_cast_expr(CastKind::Cast),
            (EXTRACT, Token::LParen) => |parser| after_word(parser).parse_extract_expr(),
            (TRIM, Token::LParen) => |parser| after_word(parser).parse_trim_expr(),
            (SUBSTRING | SUBSTR, Token::LParen) => |parser| parser.parse_substring(),
            (_, Token::LParen) => function,
            (CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | LOCALTIME | LOCALTIMESTAMP, _) => return None,
            _ => column,
        };
        Some(parse(parser))
    }

    /// Turns away other databases' operators here, while their place is still known.
    fn parse_infix(&self, parser: &mut Parser, _: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{AND, BETWEEN, ILIKE, IN, IS, LIKE, NOT, OR};
        let next = parser.peek_token_ref();
        let is_known = match &next.token {
            Token::Word(word) => matches!(word.keyword, AND | OR | NOT | IS | IN | BETWEEN | LIKE | ILIKE),
            Token::Eq | Token::DoubleEq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => true,
            Token::Plus | Token::Minus | Token::Mul | Token::Div | Token::Mod => true,
            token => matches!(token, Token::StringConcat | Token::DoubleColon),
        };
        self.operators.set(self.operators.get() + 1);
        let message = if !is_known {
            format!("the operator {} is not supported", next.token)
        } else if self.operators.get() > MAX_OPERATORS {
            format!("the expression has more than {MAX_OPERATORS} operators")
        } else {
            return None;
        };
        Some(Err(ParserError::ParserError(format!("{message}{}", next.span.start))))
    }
}

fn after_word<'p, 'd>(parser: &'p mut Parser<'d>) -> &'p mut Parser<'d> {
    parser.advance_token();
    parser
}

fn function(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    parser.parse_function(ObjectName::from(vec![name]))
}

fn column(parser: &mut Parser) -> Result<Expr, ParserError> {
    let mut parts = vec![parser.parse_identifier()?];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?);
    }
    Ok(Expr::CompoundIdentifier(parts))
}
