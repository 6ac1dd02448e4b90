//! Reads a function as a tool, and says what is wrong where it cannot be one.

use syn::{Attribute, Error, Expr, FnArg, Ident, ItemFn, Lit, Pat, Type};

pub(crate) enum Parameter {
    Call,
    Argument { attributes: Vec<Attribute>, name: Ident, ty: Box<Type> },
}

/// The doc comment, without the space that follows each `///`.
pub(crate) fn description(function: &ItemFn) -> syn::Result<String> {
    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    });
    let text: String =
        lines.map(|line| format!("{}\n", line.strip_prefix(' ').unwrap_or(&line))).collect();
    match text.trim() {
        "" => Err(Error::new_spanned(
            &function.sig.ident,
            "a tool needs a doc comment: it is what the model is told",
        )),
        text => Ok(text.to_owned()),
    }
}

/// The parameters, whose attributes are taken off the function.
pub(crate) fn parameters(function: &mut ItemFn) -> syn::Result<Vec<Parameter>> {
    let signature = &mut function.sig;
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(signature.fn_token, "a tool must be an `async fn`"));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a tool cannot be generic: its schema comes from its types",
        ));
    }
    signature.inputs.iter_mut().map(parameter).collect()
}

fn parameter(input: &mut FnArg) -> syn::Result<Parameter> {
    let FnArg::Typed(typed) = input else {
        return Err(Error::new_spanned(
            input,
            "a tool cannot take `self`: pass state as a context dependency, or use `tool_fn`",
        ));
    };
    match (&*typed.ty, &*typed.pat) {
        (Type::Path(ty), _) if ty.path.segments.last().is_some_and(|last| last.ident == "Call") => {
            Ok(Parameter::Call)
        }
        (Type::Reference(_) | Type::ImplTrait(_), _) => Err(Error::new_spanned(
            &typed.ty,
            "a tool's parameters must be owned types, such as `String` or `Call`",
        )),
        (_, Pat::Ident(pattern)) => Ok(Parameter::Argument {
            name: pattern.ident.clone(),
            attributes: std::mem::take(&mut typed.attrs),
            ty: typed.ty.clone(),
        }),
        _ => Err(Error::new_spanned(
            &typed.pat,
            "give this parameter a plain name: the model passes it by that name",
        )),
    }
}
