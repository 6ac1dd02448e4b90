//! Checks the names in a condition, which CEL itself looks up only when it runs.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};
use serde_json::Value;

/// Names that CEL gives a meaning of its own.
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "uint"];

/// `variable` gives a sample of each variable that exists. Where that is an object, its fields
/// are the only ones.
pub(super) fn check(
    expression: &IdedExpr,
    variable: &dyn Fn(&str) -> Option<Value>,
) -> Result<(), String> {
    let all = |parts: Vec<&IdedExpr>| parts.into_iter().try_for_each(|part| check(part, variable));
    match &expression.expr {
        Expr::Ident(name) if variable(name).is_none() && !TYPES.contains(&name.as_str()) => Err(
            format!("there is no `{name}`: use args, tool, principal or context, and quote text"),
        ),
        Expr::Select(select) => {
            if let Expr::Ident(name) = &select.operand.expr
                && let Some(Value::Object(fields)) = variable(name)
                && !fields.contains_key(&select.field)
            {
                let known: Vec<&str> = fields.keys().map(String::as_str).collect();
                return Err(format!(
                    "`{name}` has no `{}`: it has {}",
                    select.field,
                    known.join(", ")
                ));
            }
            check(&select.operand, variable)
        }
        Expr::Call(call) => all(call.target.as_deref().into_iter().chain(&call.args).collect()),
        Expr::List(list) => all(list.elements.iter().collect()),
        Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => all(vec![&entry.key, &entry.value]),
            EntryExpr::StructField(field) => check(&field.value, variable),
        }),
        Expr::Comprehension(each) => {
            let bound = [Some(&each.iter_var), each.iter_var2.as_ref(), Some(&each.accu_var)];
            let inner = |name: &str| {
                if bound.iter().flatten().any(|bound| *bound == name) {
                    Some(Value::Null)
                } else {
                    variable(name)
                }
            };
            check(&each.iter_range, variable)?;
            [&each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .try_for_each(|part| check(part, &inner))
        }
        _ => Ok(()),
    }
}
