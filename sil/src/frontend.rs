//! One SIL function as a front end of mandatory inlining: what its calls call, and what their conventions are.

use std::rc::Rc;

use inferry_compiler::{
    Error, Watched,
    mandatory::{self, Callees, Frontend, Hold, Holds, Reason, Shape, Target},
};
use inferry_ir::{Instruction, Op, Splice, Term};
use smallvec::SmallVec;

use crate::{
    coroutine,
    flatten::Flattener,
    instance::{Ends, Instance},
    module::Function,
    scan,
    substitute::Substitution,
    template::{Kind, Template, VALUE, operand_type},
    types::{DYNAMIC_SELF, FunctionType},
};

const UNREADABLE: Reason = "the callee's type could not be read";

pub(crate) struct Caller<'f, 'a> {
    pub flattener: &'f mut Flattener<'a>,
    pub function: &'a Function<'a>,
    pub name: Term,
    pub ty: FunctionType<'a>,
    /// See [`coroutine::free_hoisted`].
    pub hoisted: Vec<u32>,
}

impl Callees for Caller<'_, '_> {
    type Function = u32;

    fn is_open(&self, function: u32) -> bool {
        self.flattener.is_open(function)
    }

    fn flatten(&mut self, function: u32) -> Result<Shape, Error> {
        Ok(self.flattener.flattened(function)?.shape)
    }
}

impl<'a> Caller<'_, 'a> {
    fn template(&self, editor: &Watched, id: u32) -> Template<'a> {
        *self.flattener.templates.get(editor.instruction(id).ty)
    }

    fn instantiate(&mut self, callee: u32, generic_arguments: &'a str) -> Result<Rc<Instance>, Reason> {
        let flattener = &mut *self.flattener;
        let function = &flattener.outline.functions[callee as usize];
        let ty = FunctionType::parse(function.ty).ok_or(UNREADABLE)?;
        let arguments: Vec<_> = ty.generics.iter().copied().zip(scan::elements(generic_arguments)).collect();
        if ty.generics.iter().any(|name| name.contains(' ')) {
            return Err("the callee has a parameter pack");
        } else if ty.generics.iter().any(|name| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_lowercase())) {
            return Err("a generic parameter of the callee is spelled like a keyword");
        } else if ty.generics.len() != scan::elements(generic_arguments).count() {
            return Err("the call does not give each generic parameter an argument");
        }
        let flat = flattener.flat(callee).ok_or(mandatory::NO_BODY)?;
        // A closure is given the dynamic `Self` of the method that it is in, so there it means the same type.
        let is_dynamic = |text: &str| text.contains(DYNAMIC_SELF);
        let mut templates = flat.body.instructions().iter().map(|it| flattener.templates.get(it.ty));
        if !ty.parameters.last().is_some_and(|last| is_dynamic(last)) && templates.any(|it| is_dynamic(it.text)) {
            return Err("the callee has a dynamic `Self` of its own");
        }
        let substitution =
            Substitution { arguments: &arguments, reserved: &self.ty.generics, aliases: &flattener.outline.aliases };
        Instance::new(&mut flattener.templates, &flat.body, &substitution, ty.has("@yield_once")).map(Rc::new)
    }

    fn hold(&mut self, ty: &str, owned: bool, consumed: bool) -> Hold {
        let [retain, release] = ["retain_value", "release_value"].map(|opcode| {
            self.flattener.templates.instruction(&format!("{opcode} {VALUE} : ${ty}"), Default::default())
        });
        Hold { retain, release, owned, consumed }
    }

    /// How a closure holds its function and then each capture.
    fn captures(&mut self, closure: Template<'a>, count: usize) -> Result<Holds, Reason> {
        let (callee, is_on_stack) = (closure.callee_type(), closure.text.contains("[on_stack]"));
        let ty = FunctionType::parse(callee).ok_or(UNREADABLE)?;
        let generics: Vec<_> = ty.generics.iter().copied().zip(scan::elements(closure.generic_arguments())).collect();
        let is_counted = (ty.has("@callee_owned") || ty.has("@callee_guaranteed")) && !ty.has("@noescape");
        let mut holds = Holds::from_iter([is_counted.then(|| self.hold(callee, !is_on_stack, ty.is_consumed()))]);
        for parameter in &ty.parameters[ty.parameters.len().checked_sub(count).ok_or(UNREADABLE)?..] {
            let (convention, mut captured) = split_convention(parameter);
            let is_consumed = match convention {
                "@inout" | "@inout_aliasable" => None,
                "@in_guaranteed" if is_on_stack => None,
                "@owned" | "@guaranteed" | "" => Some(convention == "@owned"),
                _ => return Err("the closure moves a capture out of memory, so the address is stale at the call"),
            };
            let Some(is_consumed) = is_consumed.filter(|&is_consumed| is_consumed || !is_on_stack) else {
                holds.push(None);
                continue;
            };
            for arguments in [&ty.pattern, &generics] {
                let substitution = Substitution { arguments, reserved: &[], aliases: &self.flattener.outline.aliases };
                captured = substitution.apply("", &captured)?;
            }
            holds.push(Some(self.hold(&captured[1..], !is_on_stack, is_consumed)));
        }
        Ok(holds)
    }
}

/// A parameter's convention, if it has one, and its type with a `$`.
fn split_convention(parameter: &str) -> (&str, String) {
    let (mut convention, mut rest) = ("", parameter);
    while let Some((word, after)) = rest.split_once(' ') {
        match word {
            "@owned" | "@guaranteed" | "@in" | "@in_guaranteed" | "@in_constant" | "@inout" | "@inout_aliasable" => {
                convention = word
            }
            _ if word.starts_with("@pack_") => convention = word,
            "@sil_isolated" | "@sil_sending" | "@noDerivative" => {}
            _ => break,
        }
        rest = after;
    }
    (convention, format!("${rest}"))
}

impl Frontend for Caller<'_, '_> {
    type Binding = Rc<Instance>;

    fn name(&self) -> Term {
        self.name
    }

    fn largest_body(&self) -> u32 {
        self.flattener.options.largest_body
    }

    fn resolve(&mut self, editor: &mut Watched, _: u32, target: &Target) -> Option<Result<u32, Reason>> {
        let (reference, Op::FunctionRef) = editor.definition(target.function)? else { return None };
        Some(self.flattener.referenced(editor.instruction(reference).ty)?.and_then(|index| {
            let callee = &self.flattener.outline.functions[index as usize];
            if self.function.is_serialized && !callee.is_serialized {
                Err("the caller is serialized and the callee is not")
            } else if callee.is_async && !self.function.is_async {
                Err("the callee is async and the caller is not")
            } else {
                Ok(index)
            }
        }))
    }

    fn bind(&mut self, editor: &mut Watched, call: u32, callee: u32, target: &Target) -> Result<Rc<Instance>, Reason> {
        if self.flattener.flat(callee).is_none_or(|flat| flat.head.arguments.len() != target.arguments.len()) {
            return Err("the call does not pass as many arguments as the callee takes");
        }
        // Only the innermost application has a generic function.
        let innermost = target.closures.last().copied().unwrap_or(call);
        let generic_arguments = self.template(editor, innermost).generic_arguments();
        let key = (callee, generic_arguments, if self.ty.generics.is_empty() { "" } else { self.function.ty });
        let instance = match self.flattener.instances.get(&key) {
            Some(known) => known.clone()?,
            None => {
                let made = self.instantiate(callee, generic_arguments);
                if !made.as_ref().is_ok_and(|instance| instance.has_archetype_ids) {
                    self.flattener.instances.insert(key, made.clone());
                }
                made?
            }
        };
        let is_begun = self.template(editor, call).kind == Kind::BeginApply;
        if is_begun != instance.coroutine.is_some() {
            return Err("only `begin_apply` calls a coroutine, and it calls nothing else");
        } else if is_begun
            && coroutine::ends(&self.flattener.templates, editor, call)?.len() > 1
            && instance.has_archetype_ids
        {
            return Err("the coroutine opens an existential and is ended in more than one place");
        }
        Ok(instance)
    }

    fn splice(&mut self, editor: &mut Watched, call: u32, instance: Rc<Instance>, target: &Target) {
        let (templates, arguments) = (&self.flattener.templates, &target.arguments[..]);
        self.flattener.statistics.calls_inlined += 1;
        if let Some(coroutine) = &instance.coroutine {
            return coroutine.splice(templates, editor, call, arguments, &mut self.hoisted);
        }
        let outcome = editor.next(call);
        let ends = match (templates.get(editor.instruction(call).ty).kind, editor.operands(outcome)) {
            (Kind::TryApply, &[normal, error]) => Some(Ends { call, outcome, normal, error }),
            _ => None,
        };
        let splice = Splice { body: &instance.body, callee: None, arguments, result: Term::ANY, bounds_check: None };
        let first = editor.splice(call, &splice);
        instance.connect(templates, editor, first, ends);
    }

    fn holds(&mut self, editor: &mut Watched, holder: u32) -> Result<Holds, Reason> {
        let (template, count) = (self.template(editor, holder), editor.operands(holder).len() - 1);
        let key = editor.instruction(holder).ty;
        if let Some(known) = self.flattener.holds.get(&key) {
            return known.clone();
        }
        let holds = match template.op {
            Op::PartialApply => self.captures(template, count),
            Op::StoreBox => {
                let ty = operand_type(template.text).strip_prefix('*').ok_or(UNREADABLE)?;
                Ok(Holds::from_iter([None, Some(self.hold(ty, true, false))]))
            }
            _ => Ok(Holds::new()),
        };
        self.flattener.holds.entry(key).or_insert(holds).clone()
    }

    fn consumption(&mut self, editor: &mut Watched, user: u32, _: u32) -> Option<Instruction> {
        let ty = self.template(editor, user).callee_type();
        let release =
            || self.flattener.templates.instruction(&format!("strong_release {VALUE} : ${ty}"), Default::default());
        (ty.contains("@callee_owned") && FunctionType::parse(ty)?.is_consumed()).then(release)
    }

    fn continuations(&mut self, editor: &mut Watched, call: u32) -> SmallVec<u32, 2> {
        let ends = match self.template(editor, call).kind {
            Kind::TryApply => editor.targets(editor.next(call)).collect(),
            Kind::BeginApply => coroutine::ends(&self.flattener.templates, editor, call).unwrap_or_default(),
            _ => [call].into(),
        };
        let after = |end: u32| {
            let mut following = std::iter::successors(Some(editor.next(end)), |&id| Some(editor.next(id)));
            following.find(|&id| self.template(editor, id).kind != Kind::Argument)
        };
        ends.into_iter().filter_map(after).collect()
    }
}
