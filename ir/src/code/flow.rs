//! A body's control-flow graph and dominator tree. Callers owe it a body with at least one block, whose
//! terminators name blocks that exist. Nothing here recurses.

use super::Body;

const NONE: u32 = u32::MAX;

/// The edges of a body, and the order in which a depth-first search from the entry meets its blocks.
pub struct Flow {
    /// Block `b`'s predecessors are `predecessors[starts[b]..starts[b + 1]]`.
    starts: Vec<u32>,
    predecessors: Vec<u32>,
    reverse_postorder: Vec<u32>,
    /// The reachable blocks in preorder, each with its parent's position in this list.
    preorder: Vec<(u32, u32)>,
    /// Each block's position in `preorder`.
    numbers: Vec<u32>,
}

impl Flow {
    pub fn of(body: &Body) -> Self {
        let count = body.block_count();
        let edges = || (0..count).flat_map(|from| body.successors(from).map(move |to| (from, to as usize)));
        let mut starts = vec![0; count as usize + 1];
        edges().for_each(|(_, to)| starts[to] += 1);
        for block in 0..count as usize {
            starts[block + 1] += starts[block];
        }
        let mut predecessors = vec![0; starts[count as usize] as usize];
        for (from, to) in edges().rev() {
            starts[to] -= 1;
            predecessors[starts[to] as usize] = from;
        }

        let mut numbers = vec![NONE; count as usize];
        numbers[0] = 0;
        let (mut preorder, mut postorder) = (vec![(0, 0)], Vec::with_capacity(count as usize));
        let mut stack = vec![(0, body.successors(0))];
        while let Some((block, successors)) = stack.last_mut() {
            // Taking the last successor first puts the first one earliest in reverse postorder.
            if let Some(next) = successors.rfind(|&next| numbers[next as usize] == NONE) {
                numbers[next as usize] = preorder.len() as u32;
                preorder.push((next, numbers[*block as usize]));
                stack.push((next, body.successors(next)));
            } else {
                postorder.push(*block);
                stack.pop();
            }
        }
        postorder.reverse();
        Self { starts, predecessors, reverse_postorder: postorder, preorder, numbers }
    }

    /// In ascending order, unreachable ones included. A block that branches here twice is listed twice.
    pub fn predecessors(&self, block: u32) -> &[u32] {
        &self.predecessors[self.starts[block as usize] as usize..self.starts[block as usize + 1] as usize]
    }

    /// The reachable blocks. Each comes before its successors, except along the edges that close loops.
    pub fn reverse_postorder(&self) -> &[u32] {
        &self.reverse_postorder
    }

    pub fn is_reachable(&self, block: u32) -> bool {
        self.numbers[block as usize] != NONE
    }
}

/// A block dominates another if every path from the entry to the other goes through it.
pub struct Dominators {
    immediate: Vec<u32>,
    /// For each block, its position in a preorder of the tree and the size of its subtree.
    subtrees: Vec<(u32, u32)>,
}

impl Dominators {
    pub fn of(flow: &Flow) -> Self {
        let parents = immediate_dominators(flow);
        let mut sizes = vec![1; parents.len()];
        for number in (1..parents.len()).rev() {
            sizes[parents[number]] += sizes[number];
        }
        let mut tree =
            Self { immediate: vec![NONE; flow.numbers.len()], subtrees: vec![(NONE, 0); flow.numbers.len()] };
        tree.subtrees[0] = (0, sizes[0]);
        let mut next_child = vec![1; parents.len()];
        for number in 1..parents.len() {
            let (parent, block) = (parents[number], flow.preorder[number].0 as usize);
            tree.immediate[block] = flow.preorder[parent].0;
            tree.subtrees[block] = (next_child[parent], sizes[number]);
            next_child[number] = next_child[parent] + 1;
            next_child[parent] += sizes[number];
        }
        tree
    }

    /// The nearest other block that dominates this one. The entry and unreachable blocks have none.
    pub fn immediate(&self, block: u32) -> Option<u32> {
        Some(self.immediate[block as usize]).filter(|&dominator| dominator != NONE)
    }

    /// A reachable block dominates itself. The answer is no if either block is unreachable.
    pub fn dominates(&self, dominator: u32, block: u32) -> bool {
        let (start, size) = self.subtrees[dominator as usize];
        self.subtrees[block as usize].0.checked_sub(start).is_some_and(|offset| offset < size)
    }
}

/// Lengauer and Tarjan's algorithm, over preorder numbers. The simpler iterative one is quadratic on long bodies.
fn immediate_dominators(flow: &Flow) -> Vec<usize> {
    let count = flow.preorder.len();
    let parent = |number: usize| flow.preorder[number].1 as usize;
    let mut forest = Forest {
        ancestors: (0..count).map(parent).collect(),
        labels: (0..count).collect(),
        semidominators: (0..count).collect(),
        path: Vec::new(),
    };
    let mut dominators = vec![0; count];
    // Linked lists of the blocks that share a semidominator.
    let (mut first, mut next) = (vec![None; count], vec![None; count]);
    for number in (1..count).rev() {
        for &block in flow.predecessors(flow.preorder[number].0).iter().filter(|&&block| flow.is_reachable(block)) {
            let least = forest.least_on_path(flow.numbers[block as usize] as usize, number + 1);
            forest.semidominators[number] = forest.semidominators[number].min(forest.semidominators[least]);
        }
        next[number] = first[forest.semidominators[number]].replace(number);
        let mut waiting = first[parent(number)].take();
        while let Some(member) = waiting {
            let least = forest.least_on_path(member, number);
            let deferred = forest.semidominators[least] < forest.semidominators[member];
            dominators[member] = if deferred { least } else { parent(number) };
            waiting = next[member];
        }
    }
    for number in 1..count {
        if dominators[number] != forest.semidominators[number] {
            dominators[number] = dominators[dominators[number]];
        }
    }
    dominators
}

struct Forest {
    ancestors: Vec<usize>,
    labels: Vec<usize>,
    semidominators: Vec<usize>,
    path: Vec<usize>,
}

impl Forest {
    /// Among `start` and its ancestors numbered `linked` or higher, the one with the least semidominator.
    fn least_on_path(&mut self, start: usize, linked: usize) -> usize {
        let mut at = start;
        while self.ancestors[at] >= linked {
            self.path.push(at);
            at = self.ancestors[at];
        }
        while let Some(below) = self.path.pop() {
            if self.semidominators[self.labels[at]] < self.semidominators[self.labels[below]] {
                self.labels[below] = self.labels[at];
            }
            self.ancestors[below] = self.ancestors[at];
            at = below;
        }
        self.labels[start]
    }
}
